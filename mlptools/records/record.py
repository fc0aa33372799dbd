"""What a log holds: records, and flaws where a record should have been."""

import time
from typing import Any, Literal

from msgspec import Struct

TOKEN = b":::MLLOG "
LEGACY_TOKEN = b":::MLL"  # round 0.6
MAX_RECORD_BYTES = 16 * 2**20
TRACKED_STATS = "tracked_stats"  # the key of most records in real logs


def now_ms() -> int:
    """Return the time as a record gives it."""
    return int(time.time() * 1e3)


class Record(Struct, forbid_unknown_fields=True, gc=False):
    """One logged event. `line` counts the file's lines from 1; `raw` is the text after the token."""

    key: str
    value: Any
    metadata: Any
    time_ms: float
    event_type: Any = None
    namespace: Any = None
    line: int = 0
    raw: Any = b""

    def meta(self, name: str) -> Any:
        """Return a metadata field, or None if it is absent or, as in some real logs, the metadata is no object."""
        return self.metadata.get(name) if isinstance(self.metadata, dict) else None


FlawKind = Literal["trailing", "split", "chunked", "wrapped", "cut", "syntax", "shape", "overwritten", "dropped"]


class Flaw(Struct):
    """A record that the official checker cannot read, or never sees."""

    kind: FlawKind
    line: int
    detail: str
    key: str | None = None
    raw: bytes = b""
    crashes: bool = False  # the official checker raises, where it would otherwise report a failure

    @property
    def fails(self) -> bool:
        """Whether the flaw alone fails the log. The other kinds only lose a record."""
        return self.kind not in ("overwritten", "dropped")


class Batch(Struct):
    """The records and flaws in one block of a log.

    `deferred` has the line and text of further tracked_stats records, which are sound but not decoded yet. The
    first of each row of them, and the block's last record, are always among `records`.
    """

    records: list[Record]
    flaws: list[Flaw]
    deferred: list[tuple[int, bytes]] = []


def is_plausible(time_ms: float) -> bool:
    """Return whether a time is a date from 2017 to 2286 in milliseconds. Real logs hold zeros and seconds too."""
    return 1.5e12 < time_ms < 1e13
