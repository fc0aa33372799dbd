"""Remember what this process has logged. Its file can be shared, replaced or unreadable, and so proves nothing."""

import collections
import json
from collections.abc import Callable
from typing import Any, NamedTuple

from mlptools.records.keys import comes_after_init, is_setting_key
from mlptools.records.record import TOKEN, Record, now_ms

_FIRST_BYTES = 16 * 2**20
_LAST_RECORDS = 10_000
_LONGEST_LAST_RECORD = 4096


class Entry(NamedTuple):
    """One record that this process logged."""

    key: Any
    line: bytes  # with its newline


class RecentRecords:
    """The current run's records, in bounded memory: its first ones hold the settings, and its last the outcome."""

    def __init__(self) -> None:
        self.has_started_clock = False  # and has not begun another run since
        self.restart()

    def restart(self) -> None:
        """Forget every record, so that none is taken for the next run's."""
        self.since_ms = now_ms()
        self._first: list[Entry] = []
        self._last: collections.deque[Entry] = collections.deque(maxlen=_LAST_RECORDS)
        self._size = 0

    def add(self, key: Any, line: bytes) -> None:
        if key in ("init_start", "run_start"):
            self.has_started_clock = key == "run_start"
        self._size += len(line)
        if self._size <= _FIRST_BYTES:
            self._first.append(Entry(key, line))
        elif len(line) <= _LONGEST_LAST_RECORD:
            self._last.append(Entry(key, line))

    def entries(self) -> list[Entry]:
        return [*self._first, *self._last]

    def first_entries(self, start: int = 0) -> list[Entry]:
        """Return the entries from an index on, among those that are never dropped."""
        return self._first[start:]

    def records(self, is_wanted: Callable[[str], bool]) -> list[Record]:
        """Return the records whose keys are wanted."""
        lines = (entry.line for entry in self.entries() if isinstance(entry.key, str) and is_wanted(entry.key))
        return [Record(**json.loads(line.removeprefix(TOKEN))) for line in lines]

    def since_start(self, is_wanted: Callable[[str], bool]) -> list[Record]:
        """Return the records after run_start whose keys are wanted."""
        records = self.records(lambda key: key == "run_start" or is_wanted(key))
        start = next((index for index, each in enumerate(records) if each.key == "run_start"), len(records))
        return [each for each in records[start:] if is_wanted(each.key)]

    def settings(self) -> dict[str, Any]:
        """Return the first value of each setting."""
        first: dict[str, Any] = {}
        for record in self.records(is_setting_key):
            first.setdefault(record.key, record.value)
        return first

    def begin_run(self) -> list[Entry]:
        """Forget the records up to the last that shows an earlier run training or ending, and return the rest."""
        entries = self.entries()
        first = max((index + 1 for index, entry in enumerate(entries) if comes_after_init(entry.key)), default=0)
        since_ms = now_ms() if first else self.since_ms
        self.restart()
        self.since_ms = since_ms
        for entry in entries[first:]:
            self.add(*entry)
        return entries[first:]
