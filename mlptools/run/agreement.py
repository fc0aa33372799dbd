"""Agree on an evaluation's result, which some ranks may lack, in one collective."""

import json
import math
from typing import Any, NamedTuple

from mlptools.distributed.collectives import first_and_least
from mlptools.distributed.ranks import current_group, warn_on_rank_0
from mlptools.errors import DoomedRunError, MlptoolsError
from mlptools.text import is_number, rounded

_VALUE_BYTES = 384
_MOST_METRICS = 8  # of one value that are compared between the ranks
_ROUNDING = 1e-5  # of a value; float32 sums in another order differ by less
_CURE = "reduce it over the ranks first, or pass None on those that do not have it, such as a pipeline's earlier stages"


class Result(NamedTuple):
    """An evaluation's value and verdict, as the lowest rank that has a value gave them."""

    value: Any
    is_reached: bool
    rank: int
    difference: str | None  # in words, if the ranks' values differ by more than rounding


def agreed_result(value: Any, is_reached: bool) -> Result | None:
    """Return the same result on every rank, or None if the value is None on all. Every rank makes the call."""
    group = current_group()
    fits = len(json.dumps(value, default=str)) <= _VALUE_BYTES - len("[false, ]")
    own = None if value is None else [is_reached, value if fits else None]
    with group.waiting_in("run.accuracy()"):
        rank, first, least = first_and_least(own, _bounds(value), _VALUE_BYTES)
    if first is None:
        return None
    if first[1] is None and rank != 0:
        raise MlptoolsError(f"rank {rank}'s accuracy is too long to pass on; give run.accuracy() only the metric")
    return Result(value if group.rank == rank or first[1] is None else first[1], first[0], rank, _difference(least))


def report_difference(result: Result, is_strict: bool) -> None:
    """Warn that the ranks' values differ, or in strict mode raise DoomedRunError."""
    problem = f"the ranks gave run.accuracy() different values, {result.difference}"
    if is_strict:
        raise DoomedRunError(f"stopped: {problem}; {_CURE}")
    warn_on_rank_0(f"{problem}, and rank {result.rank}'s is logged; {_CURE}")


def _bounds(value: Any) -> list[float]:
    """Return three numbers for each metric, whose minima over the ranks are its least, minus its most, and any NaN."""
    parts = [value[name] for name in sorted(value, key=str)] if isinstance(value, dict) else [value]
    bounds: list[float] = []
    for metric in list(filter(is_number, parts))[:_MOST_METRICS]:
        bounds += [math.inf, math.inf, 0.0] if math.isnan(metric) else [metric, -metric, math.inf]
    return bounds + [math.inf] * (3 * _MOST_METRICS - len(bounds))


def _difference(least: list[float]) -> str | None:
    """Describe the first metric that differs by more than rounding."""
    for low, minus_high, nan in zip(least[::3], least[1::3], least[2::3], strict=True):
        if low <= (high := -minus_high):  # some rank has a number
            if nan == 0:
                return f"such as {rounded(low)} and NaN"
            if not math.isclose(low, high, rel_tol=_ROUNDING):
                return f"from {rounded(low)} to {rounded(high)}"
    return None
