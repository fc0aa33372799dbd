"""Measure how long a run takes for each unit of its work, once it has warmed up."""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

_WARM = 1.03  # times the later stretches' pace, below which a run has warmed up
_STALL = 1.5  # times the usual pace
_FEWEST_BESIDE_A_STALL = 4
_OUTLIER = 3.5  # times the upper quartile of the deviations, which is four standard deviations of normal noise


class Stretch(Struct, frozen=True, gc=False):
    """An amount of work, such as samples or one evaluation, and the minutes that it took."""

    size: float
    minutes: float

    @property
    def pace(self) -> float:
        return self.minutes / self.size


class Rate(Struct, frozen=True):
    """The minutes that one unit takes, measured over `size` units."""

    minutes: float
    noise: float | None  # its standard error as a fraction; None if one stretch gave it
    size: float
    is_warm: bool  # false if there was only the first stretch, with all its warm-up
    warm_up: float  # the minutes that it cost beyond this rate
    stall: float  # likewise


def steady_rate(stretches: Sequence[Stretch]) -> Rate:
    """Return the mean pace of some stretches in their order, without their warm-up and without a single stall."""
    warm = _without_warm_up(stretches)
    steady = _without_a_stall(warm)
    size = sum(each.size for each in steady)
    pace = sum(each.minutes for each in steady) / size
    lost, stall = (sum(each.minutes - pace * each.size for each in some) for some in (stretches, warm))
    return Rate(pace, standard_error(steady), size, len(stretches) > 1, max(0, lost - stall), max(0, stall))


def standard_error(stretches: Sequence[Stretch]) -> float | None:
    """Return the standard error of some stretches' mean pace as a fraction, or None for a single one.

    An outlier counts only up to a bound, or a run that stalls would excuse itself by its own noise.
    """
    if len(stretches) < 2:
        return None
    usual = statistics.median(each.pace for each in stretches)
    bound = _OUTLIER * sorted(abs(each.pace - usual) for each in stretches)[(len(stretches) - 1) * 3 // 4]
    errors = math.hypot(*(min(bound, abs(each.pace - usual)) * each.size for each in stretches))
    return errors / sum(each.minutes for each in stretches) * math.sqrt(len(stretches) / (len(stretches) - 1))


def _without_warm_up(stretches: Sequence[Stretch]) -> Sequence[Stretch]:
    """Leave out the first stretch, and the slow ones that follow it, up to half of all."""
    half = len(stretches) // 2
    usual = statistics.median(each.pace for each in stretches[half:])
    first = next((index for index in range(1, half) if stretches[index].pace <= _WARM * usual), half)
    return stretches[first:]


def _without_a_stall(stretches: Sequence[Stretch]) -> Sequence[Stretch]:
    """Leave out a stretch that is the only very slow one. Several such are a part of the pace."""
    usual = statistics.median(each.pace for each in stretches)
    others = [each for each in stretches if each.pace <= _STALL * usual]
    return others if len(others) == len(stretches) - 1 >= _FEWEST_BESIDE_A_STALL else stretches
