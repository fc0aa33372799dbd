"""Work out from a run's pace what a whole run would take."""

import math
from collections.abc import Sequence

from mlptools.analysis.time_split import TimeSplit
from mlptools.check.forecast.progress import Timing
from mlptools.check.forecast.rate import Stretch, standard_error
from mlptools.records.keys import PROGRESS_UNITS
from mlptools.spec.benchmarks import benchmark_named


def unit_of(timing: Timing, benchmark: str | None) -> str:
    """Return what a timing's progress really counts."""
    return benchmark_named(benchmark).unit_of(timing.progress, PROGRESS_UNITS[timing.field])


def scale_to(unit: str, timing: Timing, benchmark: str | None) -> float | None:
    """Return how many of a unit one of a timing's own is, or None if that is not known."""
    return 1.0 if unit == unit_of(timing, benchmark) else timing.samples_in_one if unit == "samples" else None


def project(timing: Timing, progress: float, benchmark: str | None) -> TimeSplit:
    """Return the time that a run would take up to a progress, at its steady pace."""
    is_known = timing.pause > 0 or benchmark_named(benchmark).evaluates_offline
    return TimeSplit(
        training=progress * timing.training.minutes,
        evaluation=timing.evaluation_minutes(progress) if is_known else None,
        other=timing.lead_in,
        evaluates_in_blocks=timing.hides_evaluations,
    )


def projected_minutes(timing: Timing, benchmark: str | None) -> float | None:
    """Return the score at a run's pace if its runs converge as the reference's do, or None without a reference."""
    return project(timing, timing.reference.mean, benchmark).minutes if timing.reference else None


def noise_of(timings: Sequence[Timing], paces: Sequence[float]) -> float | None:
    """Return the standard error of some runs' mean pace, as a fraction: by their steps, or between them if larger."""
    of_steps = [each.training.noise for each in timings if each.training.noise is not None]
    within = math.hypot(*of_steps) / len(of_steps) if of_steps else None
    between = standard_error([Stretch(1, pace) for pace in paces])
    return max((each for each in (within, between) if each is not None), default=None)
