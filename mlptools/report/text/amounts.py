"""Spell counts, rates and times in units that a person can read."""

from collections.abc import Iterable
from typing import NamedTuple

from mlptools.text import rounded

_LARGE = (("trillion", 1e12), ("billion", 1e9), ("million", 1e6))
_PERIODS = (("a second", 1), ("a minute", 60), ("an hour", 3600))


class Unit(NamedTuple):
    """A unit in words and in short, and what a figure is multiplied by to be in it."""

    name: str
    factor: float
    symbol: str = ""


def amount_text(value: float) -> str:
    """Return a count or a rate, such as "46.13", "184320" or "9.372 million"."""
    for name, size in _LARGE:
        if value >= size:
            return f"{value / size:.4g} {name}"
    return rounded(round(value) if value >= 1000 else float(f"{value:.4g}"))


def period_for(rates: Iterable[float | None]) -> Unit:
    """Return the shortest period in which some rates, given for a second, are all 1 or more."""
    least = min(filter(None, rates), default=1)
    return Unit(*next((each for each in _PERIODS if least * each[1] >= 1), _PERIODS[-1]))


def time_unit_for(minutes: Iterable[float]) -> Unit:
    """Return minutes, in which scores are given, unless some times are all too short for that."""
    return Unit("minutes", 1, "min") if max(minutes) >= 1 else Unit("seconds", 60, "s")


def chance_text(chance: float) -> str:
    """Return a chance in whole per cent. An estimate is never called certain."""
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"
