"""Decide which file a record belongs in, so that each file holds one run and all of it."""

import itertools
import math
import mmap
import os
import time
from collections.abc import Callable, Iterator, Sequence

from mlptools import environment, messages
from mlptools.errors import CheckError, os_reason
from mlptools.records.locks import is_live, lock
from mlptools.records.reader import read_log
from mlptools.records.record import TOKEN, Record
from mlptools.runlog.model import read_what_is_there

JOB_SCRIPT_KEYS = ("cache_clear", "init_start", "submission_")  # prefixes of what is logged ahead of a run
AFTER_INIT_KEYS = ("init_stop", "run_start", "run_stop")

_FLUSH_COUNTS_FOR_MS = 30 * 60_000


def default_log_path() -> str:
    return os.environ.get(environment.LOG_FILE) or "mlperf_compliance.log"


def readable_records(path: str) -> Iterator[Record]:
    """Yield as many of a regular file's records as can be read, and none for any other path."""
    try:
        yield from read_log(path) if os.path.isfile(path) else ()
    except CheckError:
        return


def holds_a_run(path: str, now_ms: float) -> bool:
    """Return whether a run that began before `now_ms` wrote here. Job scripts and other ranks may have, too."""
    by_key = read_what_is_there(path).records.by_key
    return any(
        key in AFTER_INIT_KEYS or (records[0].time_ms < now_ms and not key.startswith(JOB_SCRIPT_KEYS))
        for key, records in by_key.items()
    )


def is_recent(record: Record) -> bool:
    """Return whether a record was logged so shortly ago that it can be a part of the run that begins now."""
    return record.time_ms >= time.time() * 1000 - _FLUSH_COUNTS_FOR_MS


def is_recent_flush(record: Record) -> bool:
    return record.key == "cache_clear" and is_recent(record)


def claim(path: str, now_ms: float) -> tuple[int, str | None]:
    """Lock a file for a new run, and return the lock and the name under which an earlier run in it is kept.

    Raise BlockingIOError, and change nothing, if the run in it is still going.
    """
    descriptor = lock(path)
    if not holds_a_run(path, now_ms):
        return descriptor, None
    try:
        kept = set_aside(path)
    except OSError as error:
        messages.warn(f"cannot move the earlier run out of {path}: {os_reason(error)}")
        return descriptor, None
    os.close(descriptor)
    messages.info(f"{path} held an earlier run, which is now {kept}")
    return lock(path), kept


def keep_earlier_run(path: str) -> None:
    """Move an earlier run out of the file, ahead of a job that will write to it."""
    try:
        if holds_a_run(path, math.inf):
            descriptor, kept = claim(path, math.inf)
            os.close(descriptor)
            if kept:
                move_last_records(kept, path, is_recent_flush)
    except OSError as error:
        reason = "its run is still going" if isinstance(error, BlockingIOError) else os_reason(error)
        messages.warn(f"{path} is left as it is: {reason}")


def move_last_records(source: str, target: str, belongs: Callable[[Record], bool]) -> None:
    """Move the records at the end of `source` that belong to the run in `target`, unless `source` is live."""
    if not os.path.isfile(source) or is_live(source):
        return
    lines: list[bytes] = []
    try:
        for record in read_log(source):
            if belongs(record) and record.key not in AFTER_INIT_KEYS:
                lines.append(TOKEN + record.raw + b"\n")
            else:
                lines.clear()
    except CheckError:
        return
    with open(target, "ab") as file:
        file.writelines(lines)
    erase(source, lines)


def erase(path: str, lines: Sequence[bytes]) -> None:
    """Take lines out of a file. Where others follow or may be appended, they are overwritten with spaces."""
    if not lines or not os.path.isfile(path) or not os.path.getsize(path):
        return
    tail, can_shrink = b"".join(lines), not is_live(path)
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        if can_shrink and contents[-len(tail) :] == tail:
            if len(contents) == len(tail) and not os.path.islink(path):
                os.unlink(path)
            else:
                file.truncate(len(contents) - len(tail))
            return
        for line in lines:
            if (start := contents.rfind(line)) >= 0:
                file.seek(start)
                file.write(b" " * (len(line) - 1))
                file.flush()


def set_aside(path: str) -> str:
    """Rename a file to the first free `path.N`, which `result_*.txt` does not match."""
    kept = next(name for number in itertools.count(1) if not os.path.lexists(name := f"{path}.{number}"))
    os.rename(path, kept)
    return kept
