"""Weigh each evaluation to come by the chance that it is the one that reaches the target."""

import itertools
import math
from collections.abc import Callable

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.forecast.course import Course, amount, course_of
from mlptools.check.outlook import Forecast, Pace
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.convergence import ReferenceRuns, reference_runs
from mlptools.spec.curves import CURVES

_OWN_SPREAD = 0.03  # of the reference's median: how much a submitter's code differs from the reference's
_CURVE_SPREAD = 0.05  # likewise, of the distance from the target
_CURVE_SHIFT = 0.04  # and of the share of its way at which a run comes to that distance
_ODD_RUNS, _ODD_SPREAD = 0.1, 0.4  # the share of runs that are unlike the reference's, and their spread
_OFF_CURVE = 1e-3  # the likelihood of any distance for a run that follows no curve, such as one that diverges
_MEASURED_PACE_SPREAD, _FIRST_PACE_SPREAD = 0.005, 0.015  # of the time that is left
_MOST_CANDIDATES = 300


def outlook(log: ExaminedLog) -> tuple[Pace | None, Forecast | None]:
    """Return an unfinished run's pace, and its forecast if there is a reference for its batch size."""
    run = log.run
    if run.is_finished or run.clock is None or run.last_ms is None or log.holds_several_runs:
        return None, None
    batch_size = amount(run.settings.get("global_batch_size"))
    reference = None
    is_bound = log.benchmark in log.ruleset.benchmarks and log.division != "open" and not log.is_own_benchmark
    if batch_size and is_bound:
        reference = reference_runs(log.ruleset, log.benchmark or "", batch_size)
    course = course_of(log, run.clock.start_ms, reference)
    if course is None:
        return None, None
    elapsed = max(course.latest.minutes, amount((run.last_ms - run.clock.start_ms) / 60_000) or 0)
    pace = Pace(course.latest.progress, course.unit, 1 / course.minutes_per_unit, elapsed)
    if not (batch_size and reference and course.is_in_reference_unit):
        return pace, None

    reached = log.target.reached if log.target and log.target.is_real else None
    is_offline = benchmark_named(log.benchmark).evaluates_offline
    if reached:
        checkpoint = amount(reached.meta("samples_count")) if is_offline else None
        progress = progress_high = checkpoint or course.latest.progress
        minutes = low = high = course.minutes_at(checkpoint) if checkpoint else elapsed
    else:
        chances = _chances(log, course, reference)
        progress, progress_high = _quantile(chances, 0.5), _quantile(chances, 0.9)
        # With offline evaluation, the clock is stopped afterwards at the time of a checkpoint.
        least = 0.0 if is_offline else elapsed
        minutes = max(least, course.minutes_at(progress))
        low = min(minutes, max(least, _minutes_quantile(chances, course, 0.1)))
        high = max(minutes, _minutes_quantile(chances, course, 0.9))
    return pace, Forecast(
        minutes=minutes,
        low=low,
        high=high,
        progress=progress,
        progress_high=progress_high,
        has_reached_target=reached is not None,
        batch_size=batch_size,
        rcp_minimum=reference.minimum,
        fastest_reference=reference.fastest,
        slowest_reference=reference.slowest,
    )


def _distance_from_target(log: ExaminedLog) -> tuple[float, float] | None:
    """Return the target's one limit, and how far short of it the best evaluation is. It is None unless it is short."""
    target, best = log.target, log.best
    if target is None or best is None or not target.is_real or len(target.bounds) != 1:
        return None
    (bound,) = target.bounds
    metric = bound.metric(best.value)
    distance = None if metric is None else amount(bound.shortfall(metric))
    return (bound.limit, distance) if distance else None


def _chances(log: ExaminedLog, course: Course, reference: ReferenceRuns) -> dict[float, float]:
    """Return the chance that the run converges at each evaluation to come, by its progress."""
    # A run crosses the target half an interval, on average, before an evaluation shows that it has.
    allowance = benchmark_named(log.benchmark).rcp_allowance
    centre = reference.median - min(reference.interval or course.interval, reference.median) / 2 - allowance / 2
    spread = math.hypot(reference.deviation, _OWN_SPREAD * reference.median, allowance / 2)
    horizon = 2 * max(reference.slowest, course.next_progress) - course.next_progress
    step = course.interval * math.ceil(horizon / course.interval / _MOST_CANDIDATES)
    fit = _fit_to_curve(log, course)

    def crossed_by(progress: float) -> float:
        usual, odd = (_student_below((progress - centre) / each) for each in (spread, _ODD_SPREAD * reference.median))
        return (1 - _ODD_RUNS) * usual + _ODD_RUNS * odd

    weights = {}
    for index in range(math.ceil(horizon / step) + 1):
        end = course.next_progress + index * step
        weights[end] = max(crossed_by(end) - crossed_by(end - step), 1e-15) * fit(end)
    total = sum(weights.values())
    return {end: weight / total for end, weight in weights.items()}


def _fit_to_curve(log: ExaminedLog, course: Course) -> Callable[[float], float]:
    """Return a function that gives the likelihood of the run's distance from the target, if it ends at a progress."""
    curve, short = CURVES.get(log.benchmark or ""), _distance_from_target(log)
    if curve is None or short is None or short[0] != curve.target:
        return lambda end: 1.0

    def likelihood(end: float) -> float:
        share = course.latest.progress / end
        mean, deviation = curve.at(share)
        spread = math.hypot(deviation, _CURVE_SPREAD, curve.at(share * (1 - _CURVE_SHIFT))[0] - mean)
        deviations = (math.log(short[1]) - mean) / spread
        # Student's t with 10 degrees of freedom: tails lighter than the reference's let a run's own curve overrule it.
        return math.pow(1 + deviations**2 / 10, -5.5) / spread + _OFF_CURVE

    return likelihood


def _quantile(chances: dict[float, float], level: float) -> float:
    return next(
        end for end, below in zip(chances, itertools.accumulate(chances.values()), strict=True) if below >= level
    )


def _minutes_quantile(chances: dict[float, float], course: Course, level: float) -> float:
    """Return a quantile of the time to train, with each evaluation's time blurred by the doubt about the pace."""
    spread = _MEASURED_PACE_SPREAD if course.is_pace_measured else _FIRST_PACE_SPREAD
    ends = [(course.minutes_at(end), chance) for end, chance in chances.items()]
    blurred = [(end, spread * abs(end - course.latest.minutes) or 1e-9, chance) for end, chance in ends]
    low, high = 0.0, 2 * ends[-1][0]
    for _ in range(20):
        middle = (low + high) / 2
        below = sum(chance * _student_below((middle - end) / blur) for end, blur, chance in blurred)
        low, high = (middle, high) if below < level else (low, middle)
    return high


def _student_below(value: float) -> float:
    """Return the distribution function of Student's t with 4 degrees of freedom, which has heavy tails."""
    sine = value / math.hypot(2, value)
    return 0.5 + sine * (3 - sine**2) / 4
