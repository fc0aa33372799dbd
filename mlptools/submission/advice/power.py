"""Advice on a result's power readings."""

import os
from collections.abc import Iterator

from msgspec import structs

from mlptools.check.findings import Remark, advice
from mlptools.submission.advice import ScoredResult, about
from mlptools.submission.energy import readings_folder
from mlptools.text import likewise


@advice(
    "power-readings",
    "warning",
    why="Power is to be read every second over the whole run; energy is extrapolated over whatever is not. "
    "Steady readings up to 2.5 seconds apart are a note.",
    fix="Start the meter before run_start, stop it after run_stop, and sample once a second.",
)
@about(ScoredResult)
def power_readings(subject: ScoredResult) -> Iterator[Remark]:
    """Give one remark of each severity for all the files, as a meter's habit shows in every one."""
    runs = [run for run in subject.result.runs if run.power_remarks and os.path.isdir(readings_folder(run.result.path))]
    for severity in ("warning", "note"):
        if found := [each for run in runs for each in run.power_remarks if (each.severity or "warning") == severity]:
            yield structs.replace(found[0], message=found[0].message + likewise(len(found) - 1, "more file"))
