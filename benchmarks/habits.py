"""Fit the habits of each benchmark's runs, which mlptools/spec/habits.py holds."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from benchmarks.published_runs import Run, replay
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.forecast.estimate import Evidence, chance_of_ending_by, estimate, evidence_of
from mlptools.check.forecast.progress import timing_of
from mlptools.check.pace import Forecast
from mlptools.spec.curves import Curve, Habit, Habits

CUTS = (1 / 3, 1 / 2, 2 / 3)  # of a run's evaluations

_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_FEWEST_FOR_A_KNOT, _FEWEST_FOR_LEVELS, _FEWEST_FOR_AN_END, _FEWEST_FOR_A_BATCH_SIZE = 3, 20, 30, 30  # runs
_ODD_END = 0.3  # from the median; the forecast allows for such runs by itself
_OTHERS_SPREAD = 0.02  # for organisations that are not among the runs
_T_SCALE = 0.8  # of Student's t with 4 degrees of freedom, for a deviation of 1 in the middle of its range


class Case(NamedTuple):
    """A finished run, and what a forecast would have known at each of the cuts."""

    company: str
    minutes: float
    end: float  # in units of the reference's median
    limit: float
    distances: dict[float, float]  # the logarithm of the distance from the target, by share of the way
    cuts: list[Evidence]


def case_of(run: Run) -> Case | None:
    """Return a run as a case, or None if it would have had no forecast."""
    whole, evaluations = run.log, run.log.run.evaluations
    logs = replay(run, (evaluations[max(1, int(len(evaluations) * cut)) - 1].line for cut in CUTS))
    cuts = [(timing := timing_of(log)) and evidence_of(log, timing) for log in logs]
    if None in cuts or len(whole.target.bounds) != 1:
        return None
    end = timing_of(whole).evaluated / cuts[0].reference.median
    return Case(run.company, whole.run.minutes, end, whole.target.bounds[0].limit, dict(_distances(whole)), cuts)


def held_out(cases: Sequence[Case], with_curve: bool) -> Iterator[tuple[Case, list[Forecast]]]:
    """Yield each case's forecasts, by habits that are fitted to the other companies' cases alone."""
    for company in sorted({case.company for case in cases}):
        habits = fit([case for case in cases if case.company != company], with_curve)
        yield from ((case, forecasts(case, habits)) for case in cases if case.company == company)


def forecasts(case: Case, habits: Habits) -> list[Forecast]:
    return [estimate(evidence, habits) for evidence in case.cuts]


def held_out_error(cases: Sequence[Case], with_curve: bool) -> float:
    """Return the mean error of the held-out forecasts, over all the cuts."""
    trials = held_out(cases, with_curve)
    return statistics.fmean(abs(each.minutes / case.minutes - 1) for case, some in trials for each in some)


def fit(cases: Sequence[Case], with_curve: bool) -> Habits:
    """Return the habits of one benchmark's runs, as far as there are enough of them."""
    habits = Habits(_habit(cases, with_curve), dict(_by_batch_size(cases, with_curve)))
    if len(cases) < _FEWEST_FOR_LEVELS:
        return habits
    chances = [chance_of_ending_by(case.minutes, evidence, habits) for case in cases for evidence in case.cuts]
    lowest, *_, highest = statistics.quantiles(chances, n=11)  # a little over four in five, as these runs are known
    return structs.replace(habits, levels=(round(lowest, 3), round(highest, 3)))


def _by_batch_size(cases: Sequence[Case], with_curve: bool) -> Iterator[tuple[float, Habit]]:
    for batch_size in sorted({case.cuts[0].timing.batch_size for case in cases}):
        own = [case for case in cases if case.cuts[0].timing.batch_size == batch_size]
        if len(own) >= _FEWEST_FOR_A_BATCH_SIZE and len({case.company for case in own}) > 1:
            yield batch_size, _habit(own, with_curve)


def _habit(cases: Sequence[Case], with_curve: bool) -> Habit:
    return Habit(_end(cases) if len(cases) >= _FEWEST_FOR_AN_END else None, _curve(cases) if with_curve else None)


def _end(cases: Sequence[Case]) -> tuple[float, float]:
    middle = statistics.median(case.end for case in cases)
    ends = [case.end for case in cases if abs(case.end - middle) < _ODD_END]
    lasts = [case.cuts[-1] for case in cases]
    interval = statistics.median(each.timing.schedule.interval / each.reference.median for each in lasts)
    variance = max(0, statistics.pvariance(ends) - interval**2 / 12)  # less what rounding to evaluations adds
    return round(statistics.fmean(ends), 3), round(_T_SCALE * math.sqrt(variance + _OTHERS_SPREAD**2), 3)


def _curve(cases: Sequence[Case]) -> Curve | None:
    by_share = defaultdict(list)
    for case in (each for each in cases if each.limit == cases[-1].limit):
        for share, distance in case.distances.items():
            by_share[share].append(distance)
    knots = [
        (share, round(statistics.fmean(values), 3), round(statistics.stdev(values), 3))
        for share, values in sorted(by_share.items())
        if len(values) >= _FEWEST_FOR_A_KNOT
    ]
    return Curve(cases[-1].limit, *zip(*knots, strict=True)) if len(knots) > 1 else None


def _distances(log: ExaminedLog) -> Iterator[tuple[float, float]]:
    """Yield each share of a run's whole progress that lies between two evaluations, and its best distance's log."""
    (bound,) = log.target.bounds
    evaluations = [each for each in log.run.evaluations if each.progress]
    distances = itertools.accumulate((bound.shortfall(each.value) for each in evaluations), min)
    points = [
        (math.log(each.progress / evaluations[-1].progress), math.log(distance))
        for each, distance in zip(evaluations, distances, strict=True)
        if distance > 0
    ]
    for (start, first), (end, last) in itertools.pairwise(points):
        for share in _SHARES:
            if start <= math.log(share) < end:
                yield share, first + (last - first) * (math.log(share) - start) / (end - start)
