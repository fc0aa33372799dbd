"""New reference convergence points, made of finished runs."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from mlptools.runlog.same_value import are_different
from mlptools.spec import rounds
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.references import runs_of_a_reference
from mlptools.submission.load.results import LoggedRun, Result, commonest
from mlptools.text import clip, count, is_finite, is_size, listing, readable

_PRECISION_KEY = "lowest_numerical_precision_in_linear"


class NewRcps(Struct):
    """Entries in the official format, by name, with the `faults` that keep any from serving as a reference."""

    entries: dict[str, dict[str, Any]] = {}
    faults: list[str] = []
    notes: list[str] = []


def new_rcps(results: Iterable[Result]) -> NewRcps:
    """Return an entry for each benchmark and batch size, of the runs that converged, whichever folder holds them."""
    made, groups = NewRcps(), defaultdict[tuple[str, int], list[LoggedRun]](list)
    paths_by_fingerprint: dict[bytes | str, str] = {}
    for run in (run for result in results for run in result.runs):
        path = run.result.path
        original = paths_by_fingerprint.setdefault(run.fingerprint or path, path)
        if why := f"it is a copy of {original}" if original != path else _why_no_point(run):
            made.notes.append(f"{path} is left out: {why}")
        elif found := run.convergence:
            groups[found.benchmark, int(found.batch_size)].append(run)
    for (benchmark, batch_size), runs in sorted(groups.items()):
        name = f"{benchmark}_ref_{batch_size}"
        differing = _differing_keys(runs)
        not_finite = [key for key, value in runs[0].hyperparameters.items() if not is_finite(value)]  # so not JSON
        made.entries[name] = _entry(benchmark, batch_size, runs, left_out=differing + not_finite)
        made.faults += [f"{name}: {fault}" for fault in _faults(benchmark, runs, differing, not_finite)]
        if others := [clip(key) for key in differing if not _steers_training(key)]:
            made.notes.append(f"{name} leaves out {listing(others)}, in which its runs differ")
        if failing := sum(not run.result.ok for run in runs):
            made.notes.append(f"{name} holds {count(failing, 'run')} that mlptools check fails")
    return made


def _why_no_point(run: LoggedRun) -> str | None:
    found = run.convergence
    if found is None or not (isinstance(found.benchmark, str) and rounds.rounds_with(found.benchmark)):
        return "it names no official benchmark"
    if not is_size(found.batch_size):
        return "it has no global_batch_size that is a positive whole number"
    if run.holds_several_runs:
        return "it holds several runs"
    if found.crash:
        return f"the official RCP check cannot read it: {found.crash}"
    return None if found.point and found.point > 0 else 'it did not converge with the status "success"'


def _entry(benchmark: str, batch_size: int, runs: list[LoggedRun], left_out: list[str]) -> dict[str, Any]:
    def usual(values: Iterable[Any]) -> str:
        return readable(commonest(str(each or "") for each in values) or "")

    last_ms = max((run.log.date_ms or 0 for run in runs), default=0)
    shared = {key: value for key, value in runs[0].hyperparameters.items() if key not in left_out}
    shared.pop("global_batch_size", None)
    return {
        "Benchmark": benchmark,
        "Creator": usual(run.log.submission.get("org") for run in runs),
        "When": time.strftime("%Y-%m-%d", time.gmtime(last_ms / 1000)) if last_ms else "",
        "Platform": usual(run.log.submission.get("platform") for run in runs),
        "Precision": usual(run.log.settings.get(_PRECISION_KEY) for run in runs),
        "BS": batch_size,
        "Hyperparams": shared,
        benchmark_named(benchmark).rcp_runs_key: [run.convergence.point for run in runs if run.convergence],
    }


def _differing_keys(runs: list[LoggedRun]) -> list[str]:
    keys = sorted({key for run in runs for key in run.hyperparameter_keys})
    return [key for key in keys if are_different(run.log.settings.get(key) for run in runs)]


def _steers_training(key: str) -> bool:
    return "opt_" in key or key.startswith("lora_")


def _faults(benchmark: str, runs: list[LoggedRun], differing: list[str], not_finite: list[str]) -> Iterator[str]:
    needed = runs_of_a_reference(rounds.rounds_with(benchmark)[0].usage, benchmark)
    if len(runs) < needed:
        yield f"too few runs: it has {len(runs)}, and a reference needs {needed} (training rules §13)"
    if mixed := [clip(key) for key in differing if _steers_training(key)]:
        yield f"its runs differ in {listing(mixed)}; a reference is of one set of hyperparameters"
    if unusable := [clip(key) for key in not_finite]:
        yield f"its runs log no finite number for {listing(unusable)}"
    seeds = Counter(run.seeds for run in runs if run.seeds)
    if repeated := sum(number for number in seeds.values() if number > 1):
        yield f"{repeated} of its runs share their seed with another, so they do not show the spread between runs"
