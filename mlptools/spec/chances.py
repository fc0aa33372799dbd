"""The chance that a result passes the RCP check, found by completing it many times with the reference's runs."""

import math
import random
import statistics
from collections.abc import Sequence

from msgspec import Struct

from mlptools.spec import upstream
from mlptools.spec.convergence import reference_runs
from mlptools.spec.references import Limit, Rcps, limit_for, trimmed_mean

_DRAWS = 5000
_FLUKE = 0.2  # of the median, from which a run says little about those to come
_ROUNDING = 1e-12  # runs that all converge at the minimum pass, whatever their sum's last bit


class Odds(Struct, frozen=True):
    """The chance of passing, from 0 to 1, and the median scaling factor of the completed results that pass."""

    chance: float
    factor: float | None


def odds_at(rcps: Rcps, batch_size: float, so_far: Sequence[float | None] = ()) -> Odds | None:
    """Return the odds of a result whose first runs converged at these points, or None where there is no limit.

    None stands for a run that did not converge. With no point, the runs converge just like the reference's.
    """
    limit, reference = limit_for(rcps, batch_size), reference_runs(rcps, batch_size)
    return odds_against(limit, completed_means(rcps, reference.runs, so_far)) if limit and reference else None


def odds_against(limit: Limit, means: Sequence[float]) -> Odds:
    """Return the odds of a result that is as likely to have one of these means as another."""
    passing = [mean for mean in means if max(0, limit.minimum * (1 - _ROUNDING)) < mean < math.inf]
    return Odds(len(passing) / len(means), max(1.0, limit.mean / statistics.median(passing)) if passing else None)


def completed_means(rcps: Rcps, reference: Sequence[float], so_far: Sequence[float | None]) -> list[float]:
    """Return the trimmed means of many results that begin with the runs so far. The same runs give the same means."""
    converged = _without_flukes([point for point in so_far if point is not None], reference)
    known = [math.inf if point is None else point for point in so_far]
    missing = (upstream.required_runs(rcps.ruleset.usage, rcps.benchmark) or 0) - len(so_far)
    centre, deviations = statistics.fmean(converged or reference), _deviations(reference, converged)
    draw, means = random.Random(0), []
    for _ in range(_DRAWS):
        # The mean so far has had its own luck, which is that of as many runs.
        luck = sum(draw.choices(deviations, k=len(converged))) / max(1, len(converged))
        to_come = [centre - luck + each for each in draw.choices(deviations, k=missing)]
        means.append(trimmed_mean(known + to_come, rcps.benchmark) or 0.0)
    return means


def _without_flukes(own: Sequence[float], reference: Sequence[float]) -> list[float]:
    """Return the runs, with any that lies far from the others pulled in. The official mean will drop such a one."""
    if len(own) < 3:
        return list(own)
    median = statistics.median(own)
    reach = max(max(reference) - min(reference), _FLUKE * median)
    return [min(max(point, median - reach), median + reach) for point in own]


def _deviations(reference: Sequence[float], own: Sequence[float]) -> list[float]:
    """Return the reference's runs less their mean, stretched to the spread of the result's own if that is wider."""
    spread = max(statistics.pstdev(reference), statistics.stdev(own) if len(own) > 1 else 0)
    for runs in (reference, own):
        if len(set(runs)) > 1:
            mean, stretch = statistics.fmean(runs), spread / statistics.pstdev(runs)
            return [(each - mean) * stretch for each in runs]
    return [0.0]
