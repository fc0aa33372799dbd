"""What reviewers look for in a result, and the official package checker does not."""

import math
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator

from msgspec import structs

from mlptools.check.findings import Finding, Rule
from mlptools.submission.checks.system_file import read_system
from mlptools.submission.energy import readings_folder
from mlptools.submission.load import LoggedRun, Result
from mlptools.submission.score import SCALING_FILE, Score, read_scaling
from mlptools.text import clip, likewise, listing, show

MIXED_SETTINGS = Rule(
    "mixed-settings",
    "warning",
    why="The runs of a result share their hyperparameters.",
    fix="Repeat the odd run with the others' settings.",
    section="§12.1",
)
COPIED_RUNS = Rule(
    "copied-runs",
    "warning",
    why="Runs must be independent. These agree on every accuracy and every time, to the millisecond.",
    fix="Replace the copies with real runs.",
    section="§12.1",
)
SHARED_SEED = Rule(
    "shared-seed",
    "warning",
    why="The official check finds a shared seed only when it is logged from the same line, in a closed result.",
    fix="Draw a new seed for each run.",
    section="§5.1",
)
DISAGREEMENT = Rule(
    "disagreement",
    "warning",
    why="The logs name another organisation, division or benchmark than their system file or folder does.",
    fix="Correct whichever is wrong.",
)
MISSING_CONFIG = Rule(
    "missing-config",
    "warning",
    why="The file that config_filename names is not in the organisation's folder.",
    fix="Add it under benchmarks/.",
)
ABORTED_RUN_SCORED = Rule(
    "aborted-run-scored",
    "warning",
    why="The official score never reads a run's status, so an aborted run's short time counts as a fast one.",
    fix="Repeat the run.",
    section="§12",
)
SCALING_DIFFERS = Rule(
    "scaling-differs",
    "warning",
    why="scaling.json sets the score's factor. The review committee may have set it, or it may be stale; the "
    "official tools overwrite or delete it.",
    fix="Keep it if the committee set it. Otherwise: mlptools score --write-scaling --force.",
    section="§12.2",
)
SKIPPED_CHECK = Rule(
    "skipped-check",
    "warning",
    why="The official checker passes over this without failing, so its pass says less than it seems to.",
    fix="Use the official names and places, so that the check runs.",
)


def advise(result: Result, score: Score, file_names: Collection[str] | None, seeds_failed: bool) -> list[Finding]:
    """`file_names` are those in the organisation's folder, where there is one."""
    return [
        *_mixed_settings(result),
        *_copies(result),
        *([] if seeds_failed else _shared_seeds(result)),
        *_disagreements(result),
        *([] if file_names is None else _missing_configs(result, file_names)),
        *_aborted(result, score),
        *_scaling(result, score),
        *_power(result),
    ]


def _names(runs: list[LoggedRun]) -> str:
    return listing([run.name for run in runs], most=4)


def _mixed_settings(result: Result) -> Iterator[Finding]:
    runs = [run for run in result.runs if run.result.benchmark == result.benchmark]
    for key in sorted({key for run in runs for key in run.hyperparameter_keys}):
        having = [(run, run.log.settings[key]) for run in runs if key in run.hyperparameter_keys]
        if all(value is having[0][1] for _, value in having):
            continue
        spelling = Counter(show(value) for _, value in having).most_common(1)[0][0]
        usual = next(value for _, value in having if show(value) == spelling)
        if odd := [(run, value) for run, value in having if value != usual and repr(value) != repr(usual)]:
            values = listing(list(dict.fromkeys(show(value) for _, value in odd)), "or")
            message = f"{clip(key)} is {values} in {_names([run for run, _ in odd])}, but {spelling} in the other runs"
            yield MIXED_SETTINGS.found(result.folder.path, message, key=clip(key))


def _copies(result: Result) -> Iterator[Finding]:
    by_fingerprint: dict[bytes | None, list[LoggedRun]] = {}
    for run in result.runs:
        by_fingerprint.setdefault(run.fingerprint, []).append(run)
    groups = [runs for fingerprint, runs in by_fingerprint.items() if fingerprint and len(runs) > 1]
    for runs in groups[:5]:
        yield COPIED_RUNS.found(result.folder.path, f"{_names(runs)} are copies of each other")


def _shared_seeds(result: Result) -> Iterator[Finding]:
    """Only runs with all their seeds in common: ranks that count up from nearby seeds overlap by chance."""
    by_seeds: dict[frozenset[int], list[LoggedRun]] = {}
    for run in result.runs:
        by_seeds.setdefault(frozenset(seed for _, seed in run.seeds), []).append(run)
    for seeds, runs in [(seeds, runs) for seeds, runs in by_seeds.items() if seeds and len(runs) > 1][:5]:
        how = ", logged from different lines" if len({run.seeds for run in runs}) > 1 else ""
        yield SHARED_SEED.found(result.folder.path, f"{_names(runs)} share seed {show(min(seeds))}{how}", key="seed")


def _disagreements(result: Result) -> Iterator[Finding]:
    path, runs = result.folder.path, result.runs
    if odd := [run for run in runs if run.result.benchmark not in (None, result.benchmark)]:
        message = (
            f"submission_benchmark is {odd[0].result.benchmark} in {_names(odd)}, in a folder of {result.benchmark}"
        )
        yield DISAGREEMENT.found(path, message, key="submission_benchmark")
    system = read_system(result.folder.system_file)
    if system is None:
        return
    division = system.get("division")
    meant = str(division).strip().lower()
    if division not in (None, "closed") and meant != "open" and result.ruleset.checks_rcp:
        effect = "that turns the official seed and RCP checks off"
        message = f'the system file\'s division is {show(division)}, not "closed": {effect}'
        yield SKIPPED_CHECK.found(path, message, key="division")
    for name, field in (("division", "division"), ("org", "submitter")):
        if odd := [run for run in runs if _is_another(run.log.submission.get(name), system.get(field))]:
            key = f"submission_{name}"
            in_logs = f"{key} is {show(odd[0].log.submission[name])} in {_names(odd)}"
            message = f"the logs and the system file disagree: {in_logs}, but {field} is {show(system[field])}"
            yield DISAGREEMENT.found(path, message, key=key)


def _is_another(logged: object, described: object) -> bool:
    if not isinstance(logged, str) or not isinstance(described, str) or "placeholder" in logged.lower():
        return False
    words = [re.findall(r"[^\W_]+", name.lower()) for name in (logged, described)]
    one, other = map("".join, words)
    return one not in other and other not in one and set(words[0]) != set(words[1])


def _missing_configs(result: Result, file_names: Collection[str]) -> Iterator[Finding]:
    logged = (run.log.settings.get("config_filename") for run in result.runs)
    for name in sorted({name for name in logged if isinstance(name, str) and name}):
        if os.path.basename(name) not in file_names:
            message = f"config_filename is {show(name)}, but the submission has no such file"
            yield MISSING_CONFIG.found(result.folder.path, message, key="config_filename")


def _aborted(result: Result, score: Score) -> Iterator[Finding]:
    aborted = [
        (run, scored.dropped)
        for run, scored in zip(result.runs, score.runs, strict=True)
        if run.result.ok and str(run.log.status).lower() != "success" and scored.dropped != "slowest"
    ]
    if aborted and score.raw_minutes is not None:
        run, dropped = aborted[0]
        how = "as the fastest run" if dropped else "like any other run"
        message = f"{run.name} has the status {show(run.log.status or None)}, but is scored {how}"
        others = likewise(len(aborted) - 1, "more run")
        yield ABORTED_RUN_SCORED.found(result.folder.path, message + others, key="run_stop")


def _scaling(result: Result, score: Score) -> Iterator[Finding]:
    path = os.path.join(result.folder.path, SCALING_FILE)
    try:
        stored = read_scaling(result.folder.path)
    except ValueError as error:
        yield SCALING_DIFFERS.found(path, f"{SCALING_FILE} cannot be used: {error}")
        return
    if score.provisional or (score.rcp.verdict == "fail" and not score.rcp.waived):
        return  # the logs give no factor yet
    from_logs = (score.rcp.factor or 1.0) if score.rcp.verdict == "pass" else 1.0
    if stored is not None and not math.isclose(stored, from_logs, rel_tol=1e-6):
        yield SCALING_DIFFERS.found(path, f"{SCALING_FILE} says {stored:.7g}, the logs give {from_logs:.7g}")


def _power(result: Result) -> Iterator[Finding]:
    """One finding of each severity stands for the rest: a meter's habit shows in every file."""
    measured = [run for run in result.runs if run.power_findings and os.path.isdir(readings_folder(run.result.path))]
    for severity in ("warning", "note"):
        if found := [each for run in measured for each in run.power_findings if each.severity == severity]:
            others = likewise(len(found) - 1, "more file")
            yield structs.replace(found[0], message=found[0].message + others)
