"""Measure by how much a side is slower than another, without what only luck or warm-up decides."""

import math
import statistics
from typing import Literal

from mlptools.analysis.projection import project, scale_to
from mlptools.analysis.sides import Source
from mlptools.errors import CheckError

Basis = Literal["time", "time_for_each_unit", "training", "training_and_evaluation"]

_FEWEST_COLD_STEPS = 10  # in a run's only count, for its warm-up to leave a pace worth judging


def slowdown_of(first: Source, second: Source, is_beyond_chance: bool) -> tuple[float, Basis]:
    """Return the fraction by which the second side is slower, and in what.

    Between finished sides, convergence counts only if chance cannot explain their gap.
    """
    one, other = first.side, second.side
    if not (one.is_finished and other.is_finished):
        return _by_pace(first, second)
    for_each_unit = (other.raw_minutes / other.progress) / (one.raw_minutes / one.progress)
    in_all = other.minutes / one.minutes
    return (
        (in_all - 1, "time")
        if is_beyond_chance or in_all <= for_each_unit + 1e-9
        else (for_each_unit - 1, "time_for_each_unit")
    )


def require_paces(source: Source) -> None:
    """Raise CheckError if a side has a run that ended too early to be judged, which a gate may not pass."""
    for run in [] if source.side.is_finished else source.entry.result.runs:
        if (timing := run.timing) is None:
            raise CheckError(f"{run.result.path} shows no pace, so its side cannot be judged")
        steps = timing.training.size * (timing.samples_in_one or math.inf) / (timing.batch_size or 1)
        if not timing.training.is_warm and steps < _FEWEST_COLD_STEPS:
            raise CheckError(
                f"{run.result.path} has only one count, of its first steps, so it cannot be judged; run it for longer"
            )


def _by_pace(first: Source, second: Source) -> tuple[float, Basis]:
    """Return the fraction by which a whole run would take longer at the steady pace.

    Two batch sizes are weighed by their references. Evaluation counts if both sides have timed it well, or if one
    cannot tell it from training.
    """
    timings = [*first.entry.timings, *second.entry.timings]
    is_weighed = len({each.batch_size for each in timings}) > 1 and all(each.reference for each in timings)
    with_evaluation = any(each.hides_evaluations for each in timings) or all(
        each.evaluation and each.evaluation.noise is not None for each in timings
    )

    def minutes(source: Source) -> float | None:
        benchmark, times = source.side.benchmark, []
        for timing in source.entry.timings:
            if scale := scale_to(source.side.progress_unit, timing, benchmark):
                end = timing.reference.mean if is_weighed and timing.reference else first.side.progress / scale
                split = project(timing, end, benchmark)
                times.append(split.training + (split.evaluation or 0) * with_evaluation)
        return statistics.fmean(times) if times else None

    one, other = minutes(first), minutes(second)
    if not (one and other):
        return second.side.minutes / first.side.minutes - 1, "time"
    return other / one - 1, "training_and_evaluation" if with_evaluation else "training"


def noise_between(first: Source, second: Source) -> float | None:
    """Return the slowdown that the noise of two sides' steps gives in 19 of 20 cases, or None if neither shows any."""
    noises = [source.side.noise for source in (first, second) if source.side.noise is not None]
    return 2 * math.hypot(*noises) if noises else None
