"""Measure by how much a side is slower than another, without what only luck or warm-up decides."""

import math
import statistics

from mlptools.analysis.projection import project, scale_to
from mlptools.analysis.sides import Source


def slowdown_of_finished(first: Source, second: Source, is_within_spread: bool) -> float:
    """Return the fraction by which a time is longer. Convergence counts only if chance cannot explain the gap."""
    one, other = first.side, second.side
    for_each_unit = (other.raw_minutes / other.progress) / (one.raw_minutes / one.progress)
    in_all = other.minutes / one.minutes
    return (min(in_all, for_each_unit) if is_within_spread else in_all) - 1


def slowdown_by_pace(first: Source, second: Source) -> float:
    """Return the fraction by which a whole run would take longer at the steady pace.

    Two batch sizes are weighed by their references. Evaluation counts if both sides have timed it well, or if one
    cannot tell it from training.
    """
    courses = [*first.entry.courses, *second.entry.courses]
    is_weighed = len({each.batch_size for each in courses}) > 1 and all(each.reference for each in courses)
    with_evaluation = any(each.hides_evaluations for each in courses) or all(
        each.evaluation and each.evaluation.noise is not None for each in courses
    )

    def minutes(source: Source) -> float | None:
        benchmark, times = source.side.benchmark, []
        for course in source.entry.courses:
            if scale := scale_to(source.side.progress_unit, course, benchmark):
                end = course.reference.mean if is_weighed and course.reference else first.side.progress / scale
                split = project(course, end, benchmark)
                times.append(split.training + (split.evaluation or 0) * with_evaluation)
        return statistics.fmean(times) if times else None

    one, other = minutes(first), minutes(second)
    return (other / one if one and other else second.side.minutes / first.side.minutes) - 1


def noise_between(first: Source, second: Source) -> float | None:
    """Return the slowdown that the noise of two sides' steps gives in 19 of 20 cases, or None if neither shows any."""
    noises = [source.side.noise for source in (first, second) if source.side.noise is not None]
    return 2 * math.hypot(*noises) if noises else None
