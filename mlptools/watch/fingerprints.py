"""Short texts that are equal when tensors, or whole batches, are equal bit for bit.

A tensor is reduced on its own device. Only a few sums, and a sample if that is asked for, reach the host.
"""

import array
import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from mlptools.parallelism import loaded

SAMPLE_SIZE = 128

_DIGITS = 12
_PIECE_ELEMENTS = 2**19
_VALUES_PER_COPY = 64  # from the device to the host
_DEEPEST = 8
_MOST_SAMPLED_TENSORS = 4  # of one value
_WORDS = {1: torch.int8, 2: torch.int16}  # by the size of an element; larger ones are cut into int32
_MIXERS = (-0x61C8864680B583EB, -0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15)  # SplitMix64's, as signed numbers


class Reading(NamedTuple):
    """What is known of one value. Without a fingerprint, `failure` says why it could not be read."""

    fingerprint: str | None
    sample: Sequence[float] = ()
    failure: str = ""


def digest(value: Any) -> str:
    """Return the fingerprint of a plain value, whose `repr` tells all of it."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:_DIGITS]


def fingerprints(named: Mapping[Any, Any]) -> dict[str, str]:
    """Return a fingerprint of each value, by its name. What cannot be read is left out."""
    return {
        str(name): each.fingerprint for name, each in zip(named, read(named.values()), strict=True) if each.fingerprint
    }


def read(values: Iterable[Any], with_samples: bool = False) -> list[Reading]:
    """Read this rank's part of each tensor, or of each nest of tensors and plain values. It waits for the device."""
    reducer, rest, readings = _Reducer(), iter(values), []
    with torch.no_grad():
        while reduced := [reducer.reduce(value, with_samples) for value in itertools.islice(rest, _VALUES_PER_COPY)]:
            sums = _on_host([each for value in reduced for each in value.sums])
            samples = _on_host([each for value in reduced for each in value.samples])
            for value in reduced:
                fingerprint = digest((value.facts, list(itertools.islice(sums, len(value.sums)))))
                sample = array.array("d", itertools.chain(*itertools.islice(samples, len(value.samples))))
                readings.append(Reading(None if value.failure else fingerprint, sample, value.failure))
    return readings


def local_shape(tensor: Any) -> tuple[int, ...]:
    """Return the shape of this rank's part of a tensor."""
    return tuple(getattr(tensor, "_local_tensor", tensor).shape)


class _Reduced(NamedTuple):
    facts: list[Any]
    sums: list[torch.Tensor]
    samples: list[torch.Tensor]
    failure: str = ""


class _Reducer:
    """Sums a tensor's words, each times a factor of its place. Integer sums are the same in any order of adding."""

    def __init__(self) -> None:
        self._room: dict[torch.device, tuple[torch.Tensor, torch.Tensor]] = {}  # the factors, and for the products

    def reduce(self, value: Any, with_sample: bool) -> _Reduced:
        try:
            leaves = list(_leaves(value))
            tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
            if not leaves and value is not None:
                raise ValueError(f"a {type(value).__name__} shows no values")
            facts = [(each.dtype, tuple(each.shape)) if isinstance(each, torch.Tensor) else each for each in leaves]
            sums = [self._sum(piece) for tensor in tensors for piece in _pieces(tensor)]
            sampled = [each for each in tensors if each.is_floating_point()] or tensors
            samples = [_sample(each) for each in sampled[:_MOST_SAMPLED_TENSORS]] if with_sample else []
            return _Reduced(facts, sums, samples)
        except Exception as error:  # a subclass of Tensor may raise anything
            return _Reduced([], [], [], str(error).strip().partition("\n")[0] or type(error).__name__)

    def _sum(self, piece: torch.Tensor) -> torch.Tensor:
        words = piece.contiguous().as_strided((piece.numel(),), (1,))  # one element may have any stride
        words = words.view(_WORDS.get(piece.element_size(), torch.int32))
        count, room = words.numel(), self._room.get(words.device)
        if room is None or room[0].numel() < count:
            factors = _factors(count, words.device)
            room = self._room[words.device] = factors, torch.empty_like(factors)
        return room[1][:count].copy_(words).mul_(room[0][:count]).sum(0, keepdim=True)


def _factors(count: int, device: torch.device) -> torch.Tensor:
    """Return odd numbers that look random, so that no change of one word, and hardly any of several, keeps the sum."""
    factors = torch.arange(1, count + 1, dtype=torch.int64, device=device)
    for mixer in _MIXERS:
        factors.mul_(mixer).bitwise_xor_((factors >> 32).bitwise_and_(2**31 - 1))
    return factors.bitwise_or_(1)


def _pieces(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    if tensor.numel() > _PIECE_ELEMENTS:
        rows = _PIECE_ELEMENTS * len(tensor) // tensor.numel()
        for part in tensor.split(rows) if rows else tensor.unbind():
            yield from _pieces(part)
    elif tensor.numel():
        yield tensor


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    """Return values that are spread evenly over a tensor, at places that follow from its size alone."""
    stride = max(1, tensor.numel() // SAMPLE_SIZE - 1) | 1  # odd, or it might stay in one column
    sample = tensor.reshape(-1)[::stride][:SAMPLE_SIZE]
    return sample.to(torch.float64 if sample.dtype == torch.float64 else torch.float32, copy=True)


def _on_host(vectors: Sequence[torch.Tensor]) -> Iterator[list[Any]]:
    """Return the numbers in each vector, with one copy from each device."""
    devices = dict.fromkeys(each.device for each in vectors)
    numbers = {own: iter(torch.cat([each for each in vectors if each.device == own]).tolist()) for own in devices}
    return (list(itertools.islice(numbers[each.device], each.numel())) for each in vectors)


def _leaves(value: Any, depth: int = 0, only_arrays: bool = False) -> Iterator[Any]:
    """Yield what a value holds. Of an unknown object only its arrays count: the rest may be addresses or times."""
    if isinstance(value, torch.Tensor):
        yield from _plain_tensors(value)
    elif isinstance(value, (loaded("numpy", "ndarray"), loaded("numpy", "generic"))):
        yield value.shape, hashlib.sha256(b"" if value.dtype.hasobject else value.tobytes()).hexdigest()
    elif isinstance(value, int | float | str | bytes):
        yield from () if only_arrays else (value,)
    elif depth < _DEEPEST and not isinstance(value, torch.nn.Module) and not callable(value):
        if isinstance(value, Mapping):
            parts = [value[name] for name in sorted(value, key=str)]
        elif isinstance(value, list | tuple):
            parts = list(value)
        elif dataclasses.is_dataclass(value):
            parts, only_arrays = [getattr(value, each.name, None) for each in dataclasses.fields(value)], True
        else:
            parts, only_arrays = list(getattr(value, "__dict__", {}).values()), True
        for part in parts:
            yield from _leaves(part, depth + 1, only_arrays)


def _plain_tensors(tensor: Any) -> Iterator[torch.Tensor]:
    """Yield the dense tensors that hold a tensor's values. Raise ValueError if it has none."""
    if hasattr(tensor, "__tensor_flatten__"):  # a DTensor, or a tensor of low precision with its scales
        inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        parts = [each for each in inner if isinstance(each, torch.Tensor)]
    elif tensor.layout != torch.strided:
        sparse = tensor.detach().to_sparse().coalesce()
        parts = [sparse.indices(), sparse.values()]
    elif tensor.is_quantized:
        parts = [tensor.dequantize()]
    elif tensor.is_complex():
        parts = [torch.view_as_real(tensor.detach().resolve_conj())]
    elif tensor.is_meta or (tensor.numel() and (tensor.is_cpu or tensor.is_cuda) and not tensor.data_ptr()):
        raise ValueError(f"a {type(tensor).__name__} on {tensor.device.type} has no memory of its own")
    else:
        yield tensor.detach().resolve_neg()
        return
    for part in parts:
        yield from _plain_tensors(part)
