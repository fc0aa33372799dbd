"""Share values among the ranks exactly, each in one reduction whose size does not grow with their number.

Some backends reduce only float32, so a value travels in small pieces, one to a number.
Every rank must make each call.
"""

import json
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from mlptools.distributed.accelerator import Accelerator
from mlptools.distributed.group import DID_NOT_MEET, NUMBER_BYTES, Value
from mlptools.distributed.ranks import current_group
from mlptools.errors import DistError

_ASCII, _EXACT = 128, 2**24  # float32 holds every whole number below that
_FIXED_POINT_BYTES, _ONE, _LARGEST = 20, 2**96, 2**63


def from_rank_0(value: Value, size: int = NUMBER_BYTES) -> Value:
    """Return rank 0's value. Its JSON text must fit in `size` bytes, which all ranks give alike."""
    group = current_group()
    if group.is_alone:
        return value
    shared: Value = first_and_least(value if group.rank == 0 else None, size=size)[1]
    return shared


def first_and_least(
    value: Any, numbers: Sequence[float] = (), size: int = NUMBER_BYTES, device: Accelerator | None = None
) -> tuple[int, Any, list[float]]:
    """Return the lowest rank whose value is not None, that value, and the least of each number, as a float32."""
    import numpy

    group = current_group()
    if group.is_alone:
        return group.rank, value, list(numbers)
    own = numpy.full(size + len(numbers), math.inf)
    own[size:] = numbers
    if value is not None:  # each character goes behind the rank, so that the minimum picks the lowest rank's
        own[:size] = numpy.frombuffer(json.dumps(value).encode().ljust(size), "B")
        own[:size] += _ASCII * group.rank
    least = group.reduce(own, "min", device)
    first, numbers = least.item(0), least[size:].tolist()
    if first == math.inf:
        return 0, None, numbers
    if first >= _EXACT:
        raise DistError(f"a value must come from one of the first {_EXACT // _ASCII:,} ranks")
    try:
        rank = int(first) // _ASCII
        return rank, json.loads((least[:size] - _ASCII * rank).astype("B").tobytes()), numbers
    except (ValueError, OverflowError):
        raise DistError(DID_NOT_MEET) from None


def mean(value: float | Fraction | None) -> float:
    """Return the mean of the values that are not None, of which there must be one. It is exact for a million ranks."""
    import numpy

    group = current_group()
    if group.is_alone:
        return float(value or 0)
    # Infinities, NaN and huge numbers are added up as floats, beside the digits.
    exact, rest = (0, 0.0) if value is None else (value, 0.0) if -_LARGEST < value < _LARGEST else (0, value)
    digits = _digits(round((Fraction(exact) + _LARGEST) * _ONE).to_bytes(_FIXED_POINT_BYTES, "little"))
    *sums, count, rest = group.reduce(numpy.append(digits, [value is not None, rest]), "sum").tolist()
    pairs = zip(sums[:_FIXED_POINT_BYTES], sums[_FIXED_POINT_BYTES:], strict=True)
    total = sum((16 * int(high) + int(low)) << (8 * place) for place, (high, low) in enumerate(pairs))
    return float((total - group.size * _LARGEST * _ONE) / (_ONE * int(count)) + rest / count)


def _digits(data: bytes) -> Any:
    """Return an array of the bytes' high digits, followed by their low ones."""
    import numpy

    return numpy.concatenate(divmod(numpy.frombuffer(data, "B").astype(int), 16))
