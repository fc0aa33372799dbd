"""Put off decoding tracked_stats records, which are most of a log and which few commands read."""

from typing import cast

import msgspec

from mlptools.records.decode import decode, decode_fast
from mlptools.records.record import Record


class _Outline(msgspec.Struct, gc=False):
    """The fields that the official parser needs. Those that are Raw are checked as JSON, and not built."""

    key: str
    time_ms: float
    value: msgspec.Raw
    metadata: msgspec.Raw


# Of ASCII text, this accepts only what the official parser does, unless an integer has thousands of digits.
decode_outline = msgspec.json.Decoder(_Outline).decode


def with_deferred(records: list[Record], deferred: list[tuple[int, bytes]]) -> list[Record]:
    """Decode the deferred records, and return them among the others, in the log's order."""
    return sorted([*records, *(_decoded(line, body) for line, body in deferred)], key=lambda record: record.line)


def _decoded(line: int, body: bytes) -> Record:
    try:
        record = decode_fast(body)
    except (msgspec.DecodeError, ValueError):
        return cast(Record, decode(body, line, b"", "ascii"))  # its outline has shown that it is no flaw
    record.line, record.raw = line, body
    return record
