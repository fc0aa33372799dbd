"""Write a record as mllog does, for values that mllog would drop too."""

import json
from typing import Any

from mlptools import messages
from mlptools.records.record import TOKEN

_PREFIX = TOKEN.decode()


def format_record(namespace: Any, time_ms: Any, event_type: str, key: Any, value: Any, metadata: Any) -> str:
    """Return a record's line, without its newline. The arguments must be values that JSON can hold."""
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
        return {name: _encodable(part, key) for name, part in value.items()} if is_mapping else as_text(value, key)
    return value


def as_text(value: Any, key: Any) -> str:
    """Return the text of a value that JSON cannot hold, with a warning that names `key`."""
    messages.warn(f"{key}: a {type(value).__name__} cannot be encoded as JSON, so it is logged as its text")
    try:
        return str(value)
    except Exception:
        return object.__repr__(value)
