"""Tell what a log file holds, and set an earlier run aside, so that each file holds one run and all of it."""

import contextlib
import itertools
import math
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator

from mlptools import environment, messages
from mlptools.errors import CheckError, os_reason
from mlptools.records.keys import AFTER_INIT_KEYS, JOB_SCRIPT_KEYS, SUSPENDED
from mlptools.records.locks import is_live, lock
from mlptools.records.reader import read_log
from mlptools.records.record import TOKEN, Record

_FLUSH_COUNTS_FOR_MS = 30 * 60_000


def readable_records(path: str) -> Iterator[Record]:
    """Yield as many of a regular file's records as can be read, and none for any other path."""
    try:
        yield from read_log(path) if os.path.isfile(path) else ()
    except CheckError:
        return


def line_of(record: Record) -> bytes:
    return TOKEN + bytes(record.raw) + b"\n"


def stamp_of(text: bytes) -> bytes:
    """Return a record's text up to its value, by which it is known even after a script has redacted the rest."""
    return text.removeprefix(TOKEN).partition(b'"value"')[0]


def holds_a_run(path: str, now_ms: float) -> bool:
    """Return whether the file has records of a run that began before `now_ms`, and not only of job scripts or ranks."""
    if (copied := _last_copied(path)) and copied in map(line_of, readable_records(path)):
        return True
    return any(
        record.key in AFTER_INIT_KEYS or (record.time_ms < now_ms and not record.key.startswith(JOB_SCRIPT_KEYS))
        for record in readable_records(path)
    )


def holds_a_suspended_run(path: str) -> bool:
    """Return whether the file's run was left with `run.suspend()`, and has not been stopped since."""
    keys = {record.key for record in readable_records(path)}
    return SUSPENDED in keys and "run_stop" not in keys


def is_recent(record: Record) -> bool:
    """Return whether a record was logged so shortly ago that it can be a part of the run that begins now."""
    return record.time_ms >= time.time() * 1000 - _FLUSH_COUNTS_FOR_MS


def is_recent_flush(record: Record) -> bool:
    return record.key == "cache_clear" and is_recent(record)


def claim(path: str, now_ms: float, belongs: Callable[[Record], bool], is_held_open: bool = False) -> int:
    """Lock a file for a new run, and return the lock. Raise BlockingIOError if a run in it is still going.

    An earlier run in it is set aside. The records after that run for which `belongs` is true begin the new file.
    A file that `is_held_open` by a handler of the script's is copied and emptied, as that handler would follow a move.
    """
    descriptor = lock(path)
    if not holds_a_run(path, now_ms):
        return descriptor
    lines, is_suspended = _last_lines(path, belongs), holds_a_suspended_run(path)
    try:
        if is_held_open:
            shutil.copy2(path, kept := _free_name(path))
            os.truncate(path, 0)
        else:
            kept = set_aside(path)
    except OSError as error:
        messages.warn(f"cannot move the earlier run out of {path}: {os_reason(error)}")
        return descriptor
    os.close(descriptor)
    if is_suspended:
        messages.warn(f"{path} held a suspended run, and this is a new one; Run.resume({kept!r}) goes on with that")
    elif not environment.is_launchers_copy(path):
        messages.info(f"{path} held an earlier run, which is now {kept}")
    descriptor = lock(path)
    append(path, lines)
    return descriptor


def keep_earlier_run(path: str) -> None:
    """Move an earlier run out of the file, ahead of a job that will write to it. A suspended one stays for that job."""
    try:
        if holds_a_run(path, math.inf) and not holds_a_suspended_run(path):
            os.close(claim(path, math.inf, is_recent_flush))
    except OSError as error:
        reason = "its run is still going" if isinstance(error, BlockingIOError) else os_reason(error)
        messages.warn(f"{path} is left as it is: {reason}")


def append(path: str, lines: Iterable[bytes]) -> None:
    """Add records from before a run to its file, or warn that they cannot be added."""
    try:
        with open(path, "ab") as file:
            file.writelines(lines)
    except OSError as error:
        messages.warn(f"cannot copy the records from before the run to {path}: {os_reason(error)}")


def copy_of_last_lines(path: str, belongs: Callable[[Record], bool]) -> list[bytes]:
    """Return the records at the end of a file that belong to a run in another, and note that no later run gets them."""
    lines = [] if is_live(path) else _last_lines(path, belongs)
    if lines:
        with contextlib.suppress(OSError), open(copied_note(path), "wb") as note:
            note.write(lines[-1])
    return lines


def copied_note(path: str) -> str:
    """Return the name of the hidden file that holds the last record which a run has copied from `path`."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.copied")


def _last_copied(path: str) -> bytes:
    with contextlib.suppress(OSError), open(copied_note(path), "rb") as note:
        return note.read()
    return b""


def _last_lines(path: str, belongs: Callable[[Record], bool]) -> list[bytes]:
    lines, copied = [], _last_copied(path)
    for record in readable_records(path):
        lines.append(line_of(record))
        if lines[-1] == copied or record.key in AFTER_INIT_KEYS or not belongs(record):
            lines.clear()
    return lines


def set_aside(path: str, named_after: str | None = None) -> str:
    """Rename a file to the first free `path.N`, or `named_after.N`. `result_*.txt` matches neither."""
    os.rename(path, kept := _free_name(named_after or path))
    return kept


def _free_name(path: str) -> str:
    return next(name for number in itertools.count(1) if not os.path.lexists(name := f"{path}.{number}"))
