"""Tell which records in the files belong to this process's run, although its job script or other ranks logged them."""

import collections
import os
from collections.abc import Iterable

from mlptools.records import files
from mlptools.records.keys import AFTER_INIT_KEYS, JOB_SCRIPT_KEYS, comes_after_init
from mlptools.records.recent import Entry, RecentRecords
from mlptools.records.record import Record


class EarlyRecords:
    """This process's `own` records from before a run, and those that others have left at the end of the `sources`."""

    def __init__(self, own: list[Entry], sources: Iterable[str], has_other_ranks: bool) -> None:
        self._own = collections.Counter(entry.line for entry in own)
        self._ranks_keys = {str(entry.key) for entry in own} if has_other_ranks else set()
        self._sources = dict.fromkeys(map(os.path.realpath, sources))

    def includes(self, record: Record) -> bool:
        is_from_a_rank = record.key in self._ranks_keys and files.is_recent(record)
        return is_from_a_rank or files.is_recent_flush(record) or files.line_of(record) in self._own

    def copy_to(self, path: str) -> None:
        """Add those to the run's file that it lacks."""
        lines = collections.Counter[bytes]()
        for source in self._sources:
            if source != os.path.realpath(path):
                lines |= collections.Counter(files.copy_of_last_lines(source, self.includes))
        present = collections.Counter(map(files.line_of, files.readable_records(path)))
        files.append(path, ((lines | self._own) - present).elements())


def run_so_far(recent: RecentRecords, path: str) -> bytes:
    """Return this process's records, and those of its job for keys that it leaves to others, such as cache_clear.

    Where the file has them all, each is on the line that it has there.
    """
    entries = recent.entries()
    entries = entries[max((index + 1 for index, each in enumerate(entries) if each.key == "run_stop"), default=0) :]
    own, own_keys = {entry.line for entry in entries}, {str(entry.key) for entry in entries}
    by_number: dict[int, bytes] = {}
    for record in files.readable_records(path):
        line = files.line_of(record)
        is_from_job = record.time_ms >= recent.since_ms or record.key.startswith(JOB_SCRIPT_KEYS)
        if line in own or (is_from_job and record.key not in own_keys and not comes_after_init(record.key)):
            by_number[record.line] = line
        elif record.key in AFTER_INIT_KEYS:  # all before it was another run's
            by_number = {number: each for number, each in by_number.items() if each in own}
    if own <= set(by_number.values()):
        return b"".join(by_number.get(number, b"\n") for number in range(1, max(by_number, default=0) + 1))
    return b"".join([*(line for line in by_number.values() if line not in own), *(each.line for each in entries)])


def keys_printed_before(recent: RecentRecords, result_file: str) -> set[str] | None:
    """Return the keys in a series' result file ahead of this process's records, or None if it shows none of those."""
    own, keys = {files.stamp_of(entry.line) for entry in recent.first_entries()}, set[str]()
    for record in files.readable_records(result_file):
        if files.stamp_of(files.line_of(record)) in own:
            return keys
        keys.add(record.key)
    return None
