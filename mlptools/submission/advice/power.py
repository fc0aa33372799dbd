"""Advice on a result's power readings."""

import os
from collections.abc import Iterator

from msgspec import structs

from mlptools.check.findings import Remark, advice
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.advice import ScoredResult, about, run_names
from mlptools.submission.checks.power_files import check_power_folder
from mlptools.submission.load.energy import has_power_folder, power_files, readings_folder
from mlptools.submission.load.system import count_in, read_system
from mlptools.text import likewise


@advice(
    "power-readings",
    "warning",
    why="Power is to be read every second over the whole run, and at least 60 times; energy is extrapolated over "
    "whatever is not. Steady readings up to 2.5 seconds apart are a note.",
    fix="Start the meter before run_start, stop it after run_stop, and sample once a second.",
)
@about(ScoredResult)
def power_readings(subject: ScoredResult) -> Iterator[Remark]:
    """Give one remark of each severity for all the files, as a meter's habit shows in every one."""
    runs = [run for run in subject.result.runs if run.power_remarks and os.path.isdir(readings_folder(run.result.path))]
    remarks = [each for run in runs for each in run.power_remarks if not each.key]
    for severity in ("warning", "note"):
        if found := [each for each in remarks if (each.severity or "warning") == severity]:
            yield structs.replace(found[0], message=found[0].message + likewise(len(found) - 1, "more file"))


@advice(
    "power-key",
    "warning",
    why="The official score passes over a key that it does not know in a power file, so the energy lacks that part.",
    fix="Use the official key.",
)
@about(ScoredResult)
def power_key(subject: ScoredResult) -> Iterator[Remark]:
    """Give one remark for each misspelt key, however many files have it."""
    by_key: dict[str, list[Remark]] = {}
    for run in subject.result.runs:
        for remark in run.power_remarks:
            if remark.key:
                by_key.setdefault(remark.key, []).append(remark)
    for found in by_key.values():
        yield structs.replace(found[0], message=found[0].message + likewise(len(found) - 1, "more file"))


@advice(
    "unmeasured-nodes",
    "warning",
    why="The energy is the sum over the node_N.txt files, and there are fewer than the system has nodes.",
    fix="Add a file for each node, or tell the reviewers that one meter covers several.",
)
@about(ScoredResult)
def unmeasured_nodes(subject: ScoredResult) -> Iterator[Remark]:
    """Find a result in which no run has readings for every node. A run unlike the others fails its power check."""
    result = subject.result
    runs = [run for run in result.runs if has_power_folder(run.result.path)]
    if measured := max((len(power_files(run.result.path, "node")) for run in runs), default=0):
        described = runs[0].log.settings if result.is_weak_scaling else read_system(result.folder.system_file)
        if measured < (nodes := count_in(described or {}, "number_of_nodes") or 0):
            verb = "is" if measured == 1 else "are"
            yield Remark(f"{measured} of {nodes} nodes {verb} measured: does the energy cover the whole system?")


@advice(
    "failed-run-in-energy",
    "warning",
    why="The official checker tolerates a run with faulty power files as a failed run, one that is to be dropped. "
    "The official score drops runs only by their logs and times, so it counts this run's energy all the same.",
    fix="Restore the run's power files, or repeat the run.",
)
@about(ScoredResult)
def failed_run_in_energy(subject: ScoredResult) -> Iterator[Remark]:
    """Find a tolerated run that the check takes to be dropped, and whose energy is in the score."""
    result, score = subject.result, subject.score
    if score.energy_joules is None:
        return
    faults, crash = check_power_folder(os.path.join(result.folder.path, "power"), result.folder.logs)
    if crash or len(faults) > benchmark_named(result.benchmark).runs_dropped:
        return  # the result fails
    counted = [
        run for run, scored in zip(result.runs, score.runs, strict=True) if scored.path in faults and not scored.dropped
    ]
    if counted:
        yield Remark(f"the check drops {run_names(counted)} as failed, but the energy counts it: is that complete?")
