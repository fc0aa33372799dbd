"""Weigh each evaluation to come by the chance that it is the one that reaches the target."""

import itertools
import math
from collections.abc import Callable

from msgspec import Struct

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.forecast.progress import Timing, timing_of
from mlptools.check.pace import Forecast, Pace
from mlptools.runlog.divergence import has_diverged
from mlptools.runlog.steps import amount
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.convergence import ReferenceRuns
from mlptools.spec.curves import Curve, Habit, Habits
from mlptools.spec.habits import HABITS

_OWN_SPREAD = 0.03  # of the reference's median: how much a submitter's code differs from the reference's
_CURVE_SPREAD = 0.05  # likewise, of the distance from the target
_CURVE_SHIFT = 0.04  # and of the share of its way at which a run comes to that distance
_ODD_RUNS, _ODD_SPREAD = 0.1, 0.4  # the share of runs that are unlike the reference's, and their spread
_OFF_CURVE = 1e-3  # the likelihood of any distance for a run that follows no curve, such as one that diverges
_WARM_DRIFT, _COLD_DRIFT = 0.01, 0.04  # of the pace, over the time that is left
_STALLS = 0.008  # of the whole time, for what holds a run up once, such as saving a checkpoint
_UNSEEN_EVALUATIONS = 0.7  # of their estimated time, until the first has shown what one takes
_FIRST_STEPS, _FIRST_SHARE = 100, 0.2  # until either, the pace may still be that of the warm-up
_MOST_CANDIDATES = 300


class Shortfall(Struct, frozen=True):
    """How far a run's best evaluation is from the target's limit, by the progress of its latest."""

    limit: float
    distance: float
    progress: float


class Evidence(Struct, frozen=True):
    """All that a forecast takes from a run that is short of its target."""

    benchmark: str
    timing: Timing
    reference: ReferenceRuns
    shortfall: Shortfall | None
    elapsed: float


def pace_and_forecast(log: ExaminedLog) -> tuple[Pace | None, Forecast | None]:
    """Return an unfinished run's pace, and its forecast if a reference applies and it has not diverged."""
    if (timing := timing_of(log)) is None:
        return None, None
    pace = Pace(timing.progress, timing.unit, timing.per_minute, _elapsed(log, timing))
    if (evidence := evidence_of(log, timing)) is None:
        return pace, None
    if reached := log.target.reached if log.target and log.target.is_real else None:
        is_offline = benchmark_named(log.benchmark).evaluates_offline
        checkpoint = amount(reached.meta("samples_count")) if is_offline else None
        minutes = timing.minutes_at(checkpoint) if checkpoint else evidence.elapsed
        progress = checkpoint or timing.progress
        return pace, _forecast(evidence, minutes, (minutes, minutes), (progress, progress), has_reached_target=True)
    if has_diverged(log.records):
        return None, None
    return pace, estimate(evidence, HABITS.get(evidence.benchmark, Habits()))


def evidence_of(log: ExaminedLog, timing: Timing) -> Evidence | None:
    """Return what a forecast rests on, or None if no reference applies to the run."""
    if timing.reference is None:
        return None
    return Evidence(log.benchmark or "", timing, timing.reference, _shortfall(log, timing), _elapsed(log, timing))


def estimate(evidence: Evidence, habits: Habits) -> Forecast:
    """Return the forecast by the reference's runs, and by what is known of submitters' runs of the benchmark."""
    timing, chances = evidence.timing, _chances(evidence, habits)
    progress = _quantile(chances, 0.5)
    # With offline evaluation, the clock is stopped afterwards at the time of a checkpoint.
    least = 0.0 if benchmark_named(evidence.benchmark).evaluates_offline else evidence.elapsed
    minutes = max(least, timing.minutes_at(progress))
    interval = None
    if _is_past_first_steps(evidence):
        low, high = (_minutes_at_level(chances, timing, level) for level in habits.levels)
        low = min(low, _low_like_the_reference(evidence, habits))
        interval = min(minutes, max(least, low)), max(minutes, high)
    return _forecast(evidence, minutes, interval, (progress, _quantile(chances, 0.9)), has_reached_target=False)


def _is_past_first_steps(evidence: Evidence) -> bool:
    timing = evidence.timing
    steps = timing.progress * (timing.samples_in_one or 0) / (timing.batch_size or math.inf)
    return steps >= _FIRST_STEPS or timing.progress >= _FIRST_SHARE * evidence.reference.median


def _low_like_the_reference(evidence: Evidence, habits: Habits) -> float:
    """Return the low end for a run that converges as the reference's do, and not as the few that gave the habits.

    A curve counts only at the batch size that it was fitted to, since a longer warm-up makes a run look late.
    """
    own = habits.by_batch_size.get(evidence.timing.batch_size or 0, Habit())
    plain = Habits(Habit(curve=own.curve))
    return _minutes_at_level(_chances(evidence, plain), evidence.timing, plain.levels[0])


def chance_of_ending_by(minutes: float, evidence: Evidence, habits: Habits) -> float:
    """Return the chance that the time to train is at most `minutes`, before the interval's levels are applied."""
    return _distribution(_chances(evidence, habits), evidence.timing)(minutes)


def _forecast(
    evidence: Evidence,
    minutes: float,
    interval: tuple[float, float] | None,
    progress: tuple[float, float],
    has_reached_target: bool,
) -> Forecast:
    low, high = interval or (None, None)
    return Forecast(
        low=low,
        minutes=minutes,
        high=high,
        progress=progress[0],
        progress_high=progress[1],
        has_reached_target=has_reached_target,
        batch_size=evidence.timing.batch_size or 0,
        rcp_minimum=evidence.reference.minimum,
        fastest_reference=evidence.reference.fastest,
        slowest_reference=evidence.reference.slowest,
    )


def _elapsed(log: ExaminedLog, timing: Timing) -> float:
    assert log.run.clock and log.run.last_ms is not None
    return max(timing.minutes, amount((log.run.last_ms - log.run.clock.start_ms) / 60_000) or 0)


def _shortfall(log: ExaminedLog, timing: Timing) -> Shortfall | None:
    target, best = log.target, log.best
    if target is None or best is None or not target.is_real or len(target.bounds) != 1:
        return None
    (bound,) = target.bounds
    metric = bound.metric(best.value)
    distance = None if metric is None else amount(bound.shortfall(metric))
    return Shortfall(bound.limit, distance, timing.evaluated) if distance and timing.evaluated else None


def _chances(evidence: Evidence, habits: Habits) -> dict[float, float]:
    """Return the chance that the run converges at each evaluation to come, by its progress."""
    timing, reference = evidence.timing, evidence.reference
    assert timing.schedule and timing.next_evaluation  # a reference gives them, if nothing else does
    interval, first = timing.schedule.interval, timing.next_evaluation
    allowance = benchmark_named(evidence.benchmark).rcp_allowance
    habit = habits.by_batch_size.get(timing.batch_size or 0, habits.usual)
    if habit.end:
        median, spread = (share * reference.median for share in habit.end)
    else:
        median = reference.median - allowance / 2
        spread = math.hypot(reference.deviation, _OWN_SPREAD * reference.median, allowance / 2)
    # A run crosses the target half an interval, on average, before an evaluation shows that it has.
    centre = median - min(reference.interval or interval, reference.median) / 2
    horizon = 2 * max(reference.slowest, first) - first
    step = interval * math.ceil(horizon / interval / _MOST_CANDIDATES)
    fit = _fit_to_curve(habit.curve, evidence.shortfall)

    def crossed_by(progress: float) -> float:
        usual, odd = (_student_below((progress - centre) / each) for each in (spread, _ODD_SPREAD * reference.median))
        return (1 - _ODD_RUNS) * usual + _ODD_RUNS * odd

    weights = {}
    for index in range(math.ceil(horizon / step) + 1):
        end = first + index * step
        weights[end] = max(crossed_by(end) - crossed_by(end - step), 1e-15) * fit(end)
    total = sum(weights.values())
    return {end: weight / total for end, weight in weights.items()}


def _fit_to_curve(curve: Curve | None, short: Shortfall | None) -> Callable[[float], float]:
    """Return a function that gives the likelihood of the run's distance from the target, if it ends at a progress."""
    if curve is None or short is None or short.limit != curve.target:
        return lambda end: 1.0

    def likelihood(end: float) -> float:
        share = short.progress / end
        mean, deviation = curve.at(share)
        spread = math.hypot(deviation, _CURVE_SPREAD, curve.at(share * (1 - _CURVE_SHIFT))[0] - mean)
        deviations = (math.log(short.distance) - mean) / spread
        # Student's t with 10 degrees of freedom: tails lighter than the reference's let a run's own curve overrule it.
        return math.pow(1 + deviations**2 / 10, -5.5) / spread + _OFF_CURVE

    return likelihood


def _quantile(chances: dict[float, float], level: float) -> float:
    return next(
        end for end, below in zip(chances, itertools.accumulate(chances.values()), strict=True) if below >= level
    )


def _distribution(chances: dict[float, float], timing: Timing) -> Callable[[float], float]:
    """Return the distribution function of the time to train, with each evaluation's time blurred by doubt."""
    rate = timing.training
    drift = _WARM_DRIFT if rate.is_warm else _COLD_DRIFT

    def blur(end: float) -> float:
        # The steps to come are as noisy as those that gave the pace.
        left = abs(end - timing.progress)
        steps = (rate.noise or 0) * math.sqrt(left * (left + rate.size))
        unseen = 0.0 if timing.evaluation else _UNSEEN_EVALUATIONS * timing.evaluation_minutes(end)
        return math.hypot(rate.minutes * math.hypot(drift * left, steps, _STALLS * end), unseen)

    blurred = [(timing.minutes_at(end), blur(end), chance) for end, chance in chances.items()]
    return lambda minutes: sum(chance * _student_below((minutes - end) / doubt) for end, doubt, chance in blurred)


def _minutes_at_level(chances: dict[float, float], timing: Timing, level: float) -> float:
    """Return the time by which the run ends with a chance of `level`."""
    distribution, low, high = _distribution(chances, timing), 0.0, 2 * timing.minutes_at(max(chances))
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if distribution(middle) < level else (low, middle)
    return high


def _student_below(value: float) -> float:
    """Return the distribution function of Student's t with 4 degrees of freedom, which has heavy tails."""
    sine = value / math.hypot(2, value)
    return 0.5 + sine * (3 - sine**2) / 4
