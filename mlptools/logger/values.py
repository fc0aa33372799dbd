"""Turn what a script logs, such as a tensor, into values that JSON can hold."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlptools.distributed.devices import of_kind
from mlptools.errors import MlptoolsError
from mlptools.records.encode import as_text

_PLAIN_TYPES = frozenset({type(None), bool, int, float, str})
_DEEPEST = 100  # also ends a structure that contains itself


class CapturedTensor(MlptoolsError):
    """A tensor has no value yet, as its device is capturing a graph."""

    def __init__(self, key: Any) -> None:
        super().__init__(
            f"{key} is not logged, as a tensor cannot be read during CUDA graph capture; log it after graph.replay()"
        )


def plain(value: Any, key: Any) -> Any:
    """Convert a value to one that JSON can hold. What has no such form becomes text, with a warning naming `key`."""
    if type(value) in _PLAIN_TYPES:
        return value
    if type(value) is dict and _PLAIN_TYPES.issuperset(map(type, [*value, *value.values()])):
        return value
    return _converted(value, key, ())


def _converted(value: Any, key: Any, parents: tuple[int, ...]) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in parents or len(parents) > _DEEPEST:
        return as_text(value, key)
    parents = (*parents, id(value))
    try:
        if isinstance(value, Mapping):
            return {_name(name, key): _converted(part, key, parents) for name, part in value.items()}
        if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
            return [_converted(part, key, parents) for part in value]
        if (kind := getattr(getattr(value, "device", None), "type", None)) and of_kind(kind).is_capturing():
            raise CapturedTensor(key)  # before it is read, which would ruin the capture
        return _converted(_from_array(value), key, parents)
    except CapturedTensor:
        raise
    except Exception as error:
        if isinstance(error, RuntimeError) and "captur" in str(error):  # on another stream or thread
            raise CapturedTensor(key) from None
        return as_text(value, key)


def _from_array(array: Any) -> Any:
    """Convert a tensor or array to Python values. torch, numpy, JAX and CuPy have `tolist`; others may not."""
    if hasattr(array, "tolist"):
        items = array.tolist()
        return float(items) if type(items) is type(array) else items  # numpy's longdouble returns itself
    return array.__array__() if hasattr(array, "__array__") else array.item()


def _name(name: Any, key: Any) -> Any:
    converted = plain(name, key)
    return as_text(name, key) if isinstance(converted, list | dict) else converted
