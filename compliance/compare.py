"""Compare mlptools with the official tools over published results: python -m compliance.compare FOLDER

FOLDER holds <usage>_<round>/<organisation>/, as in training_5.1/AMD, or is a checkout of one round, such as
training_results_v5.1. It is only read. Exits 1 on any difference.
"""

import argparse
import contextlib
import io
import math
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from mlperf_logging.benchmark_meta import get_allowed_benchmarks

import mlptools
from compliance import official
from mlptools import cli

_PARAMS = "package_checker_params"


class Organisation(NamedTuple):
    path: Path
    usage: str
    ruleset: str


class Comparison(NamedTuple):
    kind: str
    path: Path
    ours: Any
    theirs: Any
    agrees: bool


def round_of(folder: Path) -> tuple[str, str] | None:
    match = re.fullmatch(r"(training|hpc)_(?:results_v)?(\d+\.\d+)(?:\.0)?", folder.resolve().name)
    return (match[1], f"{match[2]}.0") if match else None


def organisations(root: Path) -> list[Organisation]:
    found = [path.parent for pattern in ("results", "*/results", "*/*/results") for path in root.glob(pattern)]
    return [Organisation(path, *round) for path in sorted(found) if (round := round_of(path.resolve().parent))]


def compare_logs(organisation: Organisation) -> Iterator[Comparison]:
    _, usage, ruleset = organisation
    for log in sorted(organisation.path.glob("results/**/result_*.txt")):
        ours, theirs = mlptools.check_log(log, ruleset, usage=usage), official.log_verdict(log, ruleset, usage)
        has_cause = any(finding.severity == "error" for finding in ours.findings)
        yield Comparison("log", log, ours.verdict, theirs, ours.ok == (theirs == "pass") != has_cause)


def compare_package(kind: str, label: Path, copy: Path, organisation: Organisation) -> Comparison:
    """Ours goes first, as the official checker changes the copy."""
    try:
        summary = mlptools.check_submission(copy, organisation.ruleset, usage=organisation.usage)
        ours = "pass" if summary.ok else "fail"
    except mlptools.CheckError:
        ours = "nothing to check"
    theirs = official.package_verdict(copy, organisation.ruleset, organisation.usage)
    places = copy.glob("results/*/*/*" if organisation.usage == "hpc" else "results/*/*")
    if not {place.name for place in places} & set(get_allowed_benchmarks(organisation.usage, organisation.ruleset)):
        # The official checker finds no benchmark, reads no log and passes. mlptools must not.
        return Comparison(f"{kind} with no benchmark folder", label, ours, theirs, ours != "pass")
    return Comparison(kind, label, ours, theirs, (ours == "pass") == (theirs == "pass"))


def compare_result(folder: Path, organisation: Organisation, kept: official.Kept | None = None) -> Iterator[Comparison]:
    _, usage, ruleset = organisation
    with tempfile.TemporaryDirectory() as scratch:
        alone, relative = Path(scratch, "organisation"), folder.relative_to(organisation.path)
        copy = Path(shutil.copytree(folder, alone / relative, copy_function=shutil.copyfile))
        (alone / "systems").mkdir()
        for extra in (
            Path("systems", f"{relative.parts[1]}.json"),
            Path(*relative.parts[:2], _PARAMS),
            Path(_PARAMS),
        ):
            if (organisation.path / extra).exists():
                shutil.copyfile(organisation.path / extra, alone / extra)

        (ours,) = mlptools.score_results(copy, ruleset, usage=usage)
        has_stored_factor = (copy / "scaling.json").exists()
        if ours.rcp.verdict != "skipped":
            stored = (copy / "scaling.json").read_bytes() if has_stored_factor else None
            yield _compare_rcp(
                folder, ours.rcp, official.rcp(copy, ruleset, usage, official.counts_train_samples(alone))
            )
            if stored is not None:
                (copy / "scaling.json").write_bytes(stored)
            elif ruleset < "2.1":  # scores were not scaled yet
                (copy / "scaling.json").unlink(missing_ok=True)
        theirs = official.score(copy, ours.benchmark or "", ruleset, usage, "weak" in relative.parts, kept)
        yield _compare_score(folder, ours, theirs)
        yield (as_it_is := compare_package("result", folder, alone, organisation))
        if as_it_is.theirs == "fail":
            (alone / _PARAMS).write_text("rcp-bypass\nseed-checker-bypass\n")
            yield compare_package("failing result with root waivers", folder, alone, organisation)


def _compare_rcp(folder: Path, ours: Any, theirs: Any) -> Comparison:
    if theirs == official.CRASH:
        agrees = ours.verdict == "fail" or ours.official_crash is not None
    else:
        factor = math.nan if ours.factor is None else ours.factor
        is_same_factor = math.isclose(factor, theirs[1], rel_tol=1e-6) or (math.isnan(factor) and math.isnan(theirs[1]))
        agrees = (ours.verdict == "pass") == theirs[0] and is_same_factor and ours.official_crash is None
    return Comparison("RCP", folder, (ours.verdict, ours.factor, ours.official_crash), theirs, agrees)


def _compare_score(folder: Path, ours: Any, theirs: Any) -> Comparison:
    values = {"minutes": ours.minutes, "energy_joules": ours.energy_joules}
    rate = ours.throughput
    values |= {"models": rate and rate.models, "instance_scale": rate and rate.logged_scale}
    if theirs == official.CRASH:
        return Comparison("score", folder, values, theirs, ours.minutes is not None or bool(ours.notes))
    if ours.ruleset == "0.6.0" and theirs["minutes"]:
        theirs["minutes"] *= 1000  # the summarizer takes that round's seconds for milliseconds
    agrees = all(
        values[name] is value if None in (values[name], value) else math.isclose(values[name], value, rel_tol=1e-9)
        for name, value in theirs.items()
    )
    return Comparison("score and energy" if theirs.get("energy_joules") else "score", folder, values, theirs, agrees)


def compare_tables(organisation: Organisation, copy: Path, kept: official.Kept) -> Iterator[Comparison]:
    """Ours are read from the original, as the official tools have changed the copy's scaling.json files."""
    path, usage, ruleset = organisation
    theirs = official.tables(copy, ruleset, usage, kept)
    for kind, flags in (("plain", []), ("detailed", ["--detailed"])):
        output, complaints = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(complaints):
            cli.main(["table", str(path), "--format=csv", "--ruleset", ruleset, "--usage", usage, "--jobs=1", *flags])
        ours, label = official.csv_rows(output.getvalue()), f"{kind} table"
        if not ours and len(theirs.get(kind, ())) == 1:  # for a header with no row, mlptools gives the reason
            yield Comparison(label, path, ours, "no row", bool(complaints.getvalue()))
        elif kind in theirs:
            differences = list(table_differences(ours, theirs[kind], ruleset))
            sides = ([each[side] for each in differences] for side in (0, 1))
            yield Comparison(label, path, *sides, not differences)
        elif not theirs:
            yield Comparison(label, path, ours, official.CRASH, bool(ours or complaints.getvalue()))


def table_differences(ours: list[list[str]], theirs: list[list[str]], ruleset: str) -> Iterator[tuple[Any, Any]]:
    """Yield ours and theirs for each cell that differs, other than in the ways that docs/reference/scores.md lists."""
    if len(ours) != len(theirs):
        yield f"{len(ours)} lines", f"{len(theirs)} lines"
    for our_row, their_row in zip(ours, theirs, strict=False):
        if their_row[0] == "division":
            header = their_row
        if len(our_row) < len(their_row):
            yield our_row, their_row
        by_column = dict(zip(header, their_row, strict=True))
        for column, our, their in zip(header, our_row, their_row, strict=False):
            if not _is_same_cell(our, their) and not _is_a_known_fault(column, our, by_column, ruleset):
                yield (by_column["system"], column, our), their


def _is_same_cell(ours: str, theirs: str, factor: float = 1) -> bool:
    try:
        return ours == theirs or math.isclose(float(ours), float(theirs) * factor, rel_tol=1e-9)
    except ValueError:
        return ours == f"'{theirs}" and theirs.lstrip().startswith(("=", "+", "-", "@"))


def _is_a_known_fault(column: str, ours: str, row: dict[str, str], ruleset: str) -> bool:
    """Return whether the summarizer's row is plainly wrong in this column."""
    benchmark, _, metric = column.partition(":")
    theirs = row[column]
    if metric in ("GBS", "samples_to_converge", "RCP") and not row[f"{benchmark}:RCP"]:
        return row["division"] == "closed" and ruleset >= "1.0"  # its RCP check crashed
    if metric == "samples_to_converge":
        return float(theirs or 0) > 1e9 / 40  # it averaged in 1e9 for one of at most 40 runs
    if metric == "GBS":
        return (ours, theirs) == ("", "-1.0")
    return ruleset == "0.6.0" and _is_same_cell(ours, theirs, 1000)


def compare(organisation: Organisation, logs_only: bool = False) -> list[Comparison]:
    comparisons = list(compare_logs(organisation))
    if logs_only:
        return comparisons
    kept: official.Kept = {}
    for folder in sorted({log.parent for log in organisation.path.glob("results/**/result_*.txt")}):
        comparisons += compare_result(folder, organisation, kept)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "organisation")
        for part in ("results", "systems"):
            if (organisation.path / part).is_dir():
                shutil.copytree(organisation.path / part, copy / part, copy_function=shutil.copyfile)
        if (organisation.path / _PARAMS).is_file():
            shutil.copyfile(organisation.path / _PARAMS, copy / _PARAMS)
        comparisons.append(compare_package("organisation", organisation.path, copy, organisation))
        comparisons += compare_tables(organisation, copy, kept)
    return comparisons


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--logs-only", action="store_true", help="leave out submissions, scores and RCPs")
    args = parser.parse_args()
    found = organisations(args.folder)
    if not found:
        parser.error(f"{args.folder} holds no <usage>_<round>/<organisation>/results")

    with ProcessPoolExecutor() as pool:
        comparisons = [each for some in pool.map(compare, found, [args.logs_only] * len(found)) for each in some]
    differences = [each for each in comparisons if not each.agrees]
    for each in differences:
        print(f"DIFFERENT {each.kind} {each.path}: mlptools {each.ours}, official {each.theirs}")
    for kind, total in sorted(Counter(each.kind for each in comparisons).items()):
        official_words = Counter(
            each.theirs for each in comparisons if each.kind == kind and isinstance(each.theirs, str)
        )
        words = ", ".join(f"{number} {word}" for word, number in sorted(official_words.items()))
        print(
            f"{kind}: {total} compared, {sum(each.kind == kind for each in differences)} different"
            + (f" (official: {words})" if words else "")
        )
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
