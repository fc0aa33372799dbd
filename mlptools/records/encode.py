"""Write a record as mllog does, for values that mllog would drop too."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from mlptools import messages
from mlptools.records.record import TOKEN

_PREFIX = TOKEN.decode()
_PLAIN_TYPES = frozenset({type(None), bool, int, float, str})
_DEEPEST = 100  # also ends a structure that contains itself


def format_record(namespace: Any, time_ms: Any, event_type: str, key: Any, value: Any, metadata: Any) -> str:
    """Return a record's line, without its newline. The arguments must have been through `plain`."""
    fields = {
        "namespace": namespace,
        "time_ms": time_ms,
        "event_type": event_type,
        "key": key,
        "value": value,
        "metadata": metadata,
    }
    try:
        return _PREFIX + json.dumps(fields)
    except ValueError:  # an integer with more digits than Python will print
        return _PREFIX + json.dumps({name: _encodable(part, key) for name, part in fields.items()})


def _encodable(value: Any, key: Any) -> Any:
    try:
        json.dumps(value)
    except ValueError:
        is_mapping = isinstance(value, dict)
        return {name: _encodable(part, key) for name, part in value.items()} if is_mapping else _as_text(value, key)
    return value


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
        return _as_text(value, key)
    parents = (*parents, id(value))
    try:
        if isinstance(value, Mapping):
            return {_name(name, key): _converted(part, key, parents) for name, part in value.items()}
        if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
            return [_converted(part, key, parents) for part in value]
        return _converted(_from_array(value), key, parents)
    except Exception:
        return _as_text(value, key)


def _from_array(array: Any) -> Any:
    """Convert a tensor or array to Python values. torch, numpy, JAX and CuPy have `tolist`; others may not."""
    if hasattr(array, "tolist"):
        items = array.tolist()
        return float(items) if type(items) is type(array) else items  # numpy's longdouble returns itself
    return array.__array__() if hasattr(array, "__array__") else array.item()


def _name(name: Any, key: Any) -> Any:
    converted = plain(name, key)
    return _as_text(name, key) if isinstance(converted, list | dict) else converted


def _as_text(value: Any, key: Any) -> str:
    messages.warn(f"{key}: a {type(value).__name__} cannot be encoded as JSON, so it is logged as its text")
    try:
        return str(value)
    except Exception:
        return object.__repr__(value)
