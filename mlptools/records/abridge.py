"""Shorten a long record to what is worth keeping, so that memory does not grow with the size of logged values."""

import itertools
from typing import Any

from msgspec import structs

from mlptools.records.record import Record

LONG_RECORD_BYTES = 1024

_MOST_FIELDS = 20
_LONGEST_TEXT = 200


def abridged(record: Record) -> Record:
    """Return a copy without the record's text, and with only the plain fields of its value and metadata."""
    return structs.replace(record, value=_shortened(record.value), metadata=_shortened(record.metadata), raw=b"")


def _shortened(value: Any, is_field: bool = False) -> Any:
    if isinstance(value, dict) and not is_field:
        fields = itertools.islice(value.items(), _MOST_FIELDS)
        return {name[:_LONGEST_TEXT]: _shortened(part, is_field=True) for name, part in fields}
    if isinstance(value, list | dict):
        return f"({len(value)} items)"
    return value[:_LONGEST_TEXT] if isinstance(value, str) else value
