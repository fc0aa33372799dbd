"""Check this process's records as they come, so that little is left to do when the clock starts."""

import os
from typing import TYPE_CHECKING

from mlptools.check.live import findings_before_start
from mlptools.check.log import LogChecker
from mlptools.logger.process_log import process_log
from mlptools.logger.recent_records import is_timeline_key
from mlptools.runlog import files

if TYPE_CHECKING:
    from mlptools.check.findings import Finding
    from mlptools.check.options import CheckOptions


class RunningCheck:
    """A checker that reads the file again only if another process has written to it."""

    def __init__(self, options: "CheckOptions") -> None:
        self._options = options
        self._checker: LogChecker | None = None  # and None again once the file holds more than it was given
        self._source = "", 0  # the file, and the time at which this run's records began
        self._entries = self._size = 0  # of this process and of the file, when the checker was last given any

    def catch_up(self) -> None:
        """Give the checker what this process has logged since, unless the file must be read again anyway."""
        if self._checker is None:
            return
        new, size = process_log.recent.first_entries(self._entries), _size_of_file()
        lines = b"".join(entry.line for entry in new)
        if self._source != _source() or size > self._size + len(lines):
            self._checker = None
            return
        self._checker.feed(lines)
        self._entries, self._size = self._entries + len(new), size

    def findings(self) -> "list[Finding]":
        """Return the failures that no later record can undo, and the required settings that are still missing."""
        self.catch_up()
        if self._checker is None:
            self._source, self._size = _source(), _size_of_file()
            self._entries = len(process_log.recent.first_entries())
            self._checker = LogChecker(process_log.file.path, self._options)
            self._checker.feed(_run_so_far())
        return findings_before_start(self._checker)


def _source() -> tuple[str, int]:
    return process_log.file.path, process_log.recent.since_ms


def _size_of_file() -> int:
    try:
        return os.path.getsize(process_log.file.path)
    except OSError:
        return 0


def _run_so_far() -> bytes:
    """Return this process's records, and those of its job for keys that it leaves to others, such as cache_clear.

    Where the file has them all, each is on the line that it has there.
    """
    entries = process_log.recent.entries()
    entries = entries[max((index + 1 for index, each in enumerate(entries) if each.key == "run_stop"), default=0) :]
    own, own_keys = {entry.line for entry in entries}, {str(entry.key) for entry in entries}
    by_number: dict[int, bytes] = {}
    for record in files.readable_records(process_log.file.path):
        line = files.line_of(record)
        is_from_job = record.time_ms >= process_log.recent.since_ms or record.key.startswith(files.JOB_SCRIPT_KEYS)
        if line in own or (is_from_job and record.key not in own_keys and not is_timeline_key(record.key)):
            by_number[record.line] = line
        elif record.key in files.AFTER_INIT_KEYS:  # all before it was another run's
            by_number = {number: each for number, each in by_number.items() if each in own}
    if own <= set(by_number.values()):
        return b"".join(by_number.get(number, b"\n") for number in range(1, max(by_number, default=0) + 1))
    return b"".join([*(line for line in by_number.values() if line not in own), *(each.line for each in entries)])
