"""The official check that no two runs share a seed."""

from collections.abc import Iterator

from mlptools.check.findings import Finding, Rule
from mlptools.submission.checks.waivers import WAIVED
from mlptools.submission.load.results import Result
from mlptools.text import likewise, listing, show

SEEDS = Rule(
    "seeds",
    "error",
    why="Every closed run must log a seed, and no seed may be logged twice from one line of source.",
    fix="Draw a new seed for each run, and log it once; mlptools launch --runs does.",
)


def seed_findings(result: Result, is_waived: bool) -> Iterator[Finding]:
    """Yield an error for each fault of the seeds, or one warning if the check is waived."""
    faults = list(_seed_faults(result))
    if faults and is_waived:
        yield WAIVED.found(result.folder.path, f"seed check waived: {faults[0]}", key="seed")
        return
    is_from_failed_runs = {run.result.ok for run in result.runs if run.seed_fault} == {False}
    help = "A failed run is tolerated only if its seed can be read. Correct its log, or repeat it."
    for index, fault in enumerate(faults):
        yield SEEDS.found(
            result.folder.path, fault, key="seed", help=None if index or not is_from_failed_runs else help
        )


def _seed_faults(result: Result) -> Iterator[str]:
    by_fault: dict[str, list[str]] = {}
    by_seed: dict[tuple[str, int], list[str]] = {}
    for run in result.runs:
        if run.seed_fault:
            by_fault.setdefault(run.seed_fault, []).append(run.name)
        for seed in run.seeds:
            by_seed.setdefault(seed, []).append(run.name)
    shared = {seed: list(dict.fromkeys(names)) for (_, seed), names in by_seed.items() if len(set(names)) > 1}
    doubled = list(dict.fromkeys(names[0] for names in by_seed.values() if len(names) > 1 and len(set(names)) == 1))
    for fault, names in by_fault.items():
        yield f"each of {listing(names)} {fault}" if len(names) > 1 else f"{names[0]} {fault}"
    for number, names in list(shared.items())[:1]:
        others = likewise(len(shared) - 1, "more seed")
        yield f"{len(names)} runs share seed {show(number)}: {listing(names)}{others}"
    if doubled:
        yield f"one seed is logged more than once in {listing(doubled)}; the official check counts that as sharing it"
