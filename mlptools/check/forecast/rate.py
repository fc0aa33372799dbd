"""Measure how long a run takes for each unit of its work, once it has warmed up."""

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

_WARM = 1.03  # times the later stretches' pace, below which a run has warmed up
_STALL = 1.5  # times the usual pace
_FEWEST_BESIDE_A_STALL = 4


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


def steady_rate(stretches: Sequence[Stretch]) -> Rate:
    """Return the mean pace of some stretches in their order, without their warm-up and without a single stall."""
    steady = _without_a_stall(_without_warm_up(stretches))
    size, minutes = sum(each.size for each in steady), sum(each.minutes for each in steady)
    noise = None
    if len(steady) > 1:
        errors = math.hypot(*(each.minutes / minutes - each.size / size for each in steady))
        noise = errors * math.sqrt(len(steady) / (len(steady) - 1))
    return Rate(minutes / size, noise, size, is_warm=len(stretches) > 1)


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
