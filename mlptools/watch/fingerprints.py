"""Short texts that are equal when tensors, or whole batches, are equal bit for bit."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy
import torch

DIGITS = 12
_PIECE_ELEMENTS = 2**22
_DEEPEST = 8


def digest(value: Any) -> str:
    """Return the fingerprint of a plain value, whose `repr` tells all of it."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:DIGITS]


def tensor_fingerprint(tensor: Any) -> str:
    """Return the fingerprint of this rank's part of a tensor. Only a small piece is on the host at a time."""
    tensor = tensor.detach()
    tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
    total = hashlib.sha256(repr((tensor.dtype, tuple(tensor.shape))).encode())
    if tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized):
        for piece in _pieces(tensor):
            total.update(piece.cpu().resolve_conj().flatten().contiguous().view(torch.uint8).numpy().data)
    return total.hexdigest()[:DIGITS]


def fingerprints(named: Mapping[Any, Any]) -> dict[str, str]:
    """Return a fingerprint of each value, by its name. What cannot be read is left out."""
    found = {str(name): list(_leaves(value)) for name, value in named.items()}
    return {name: digest(leaves) for name, leaves in found.items() if leaves}


def _pieces(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    if tensor.numel() > _PIECE_ELEMENTS:
        rows = _PIECE_ELEMENTS * len(tensor) // tensor.numel()
        for part in tensor.split(rows) if rows else tensor.unbind():
            yield from _pieces(part)
    elif tensor.numel():
        yield tensor


def _leaves(value: Any, depth: int = 0, only_arrays: bool = False) -> Iterator[Any]:
    """Yield what a value holds. Of an unknown object only its arrays count: the rest may be addresses or times."""
    if isinstance(value, torch.Tensor):
        try:
            yield tensor_fingerprint(value)
        except (RuntimeError, TypeError, ValueError):  # a lazy parameter, or a subclass that hides its bytes
            return
    elif isinstance(value, numpy.ndarray | numpy.generic):
        yield value.shape, hashlib.sha256(b"" if value.dtype.hasobject else value.tobytes()).hexdigest()
    elif isinstance(value, int | float | str | bytes):
        yield from () if only_arrays else (value,)
    elif depth < _DEEPEST and not isinstance(value, torch.nn.Module) and not callable(value):
        if isinstance(value, Mapping):
            parts = [value[name] for name in sorted(value, key=str)]
        elif isinstance(value, list | tuple):
            parts = list(value)
        else:
            parts, only_arrays = list(getattr(value, "__dict__", {}).values()), True
        for part in parts:
            yield from _leaves(part, depth + 1, only_arrays)
