"""Output as one JSON document."""

import json
import math
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from mlptools.spec.upstream import release

SCHEMA = 1


def json_pieces(**fields: Any) -> Iterator[str]:
    """One document, in pieces: an item of a list at a time, so that thousands need little memory."""
    yield f'{{"schema": {SCHEMA}, "mlperf_logging": {json.dumps(release())}'
    for name, value in fields.items():
        yield f",\n {json.dumps(name)}: "
        if isinstance(value, list) and value:
            for index, item in enumerate(value):
                yield f"{',' if index else '['}\n  {json.dumps(_plain(item))}"
            yield "]"
        else:
            yield json.dumps(_plain(value))
    yield "}\n"


def _plain(value: Any) -> Any:
    if isinstance(value, Struct):
        value = structs.asdict(value)
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
