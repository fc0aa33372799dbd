"""Tell whether runs have the same value for a setting."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any


def is_same(one: Any, other: Any) -> bool:
    """Return whether two values differ at most by their spelling, or the rounding of a float. NaN is itself."""
    return one is other or one == other or _spelling(one) == _spelling(other)


def are_different(values: Iterable[Any]) -> bool:
    """Return whether any value is not the same as the first."""
    first, *others = list(values) or [None]
    return not all(is_same(first, other) for other in others)


def usual(values: Sequence[Any]) -> Any:
    """Return the value that is most often logged, or the first of several such."""
    spellings = list(map(_spelling, values))
    return values[spellings.index(Counter(spellings).most_common(1)[0][0])]


def _spelling(value: Any) -> str:
    if type(value) is not float:
        return repr(value)
    return repr(int(value)) if value.is_integer() else f"{value:.6g}"  # six digits survive float32
