"""Where two runs part, as the JSON gives it."""

import math
from collections.abc import Sequence

from msgspec import Struct


class Difference(Struct, frozen=True):
    """The first difference. `step` counts the steps that were finished before it, and is None for a record."""

    rank: int
    step: int | None
    part: str  # "weights", "batch", "output", "gradients" or "record"
    key: str | None  # the name of the parameter, input, output or record
    tensor: str | None = None
    relative: float | None = None


def relative_difference(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Return the distance of two samples over the larger one's norm, or None if they show none that is finite."""
    if len(first) != len(second):
        return None
    pairs = [
        pair for pair in zip(first, second, strict=True) if math.isfinite(pair[0]) or repr(pair[0]) != repr(pair[1])
    ]
    ones, others = [one for one, _ in pairs], [other for _, other in pairs]
    distance = math.dist(ones, others)
    return distance / max(math.hypot(*ones), math.hypot(*others)) if 0 < distance < math.inf else None


def by_how_much(relative: float | None) -> str:
    """Return the words that end a sentence about a difference."""
    return "" if relative is None else f", by {relative:.2g} of its size"
