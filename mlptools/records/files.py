"""Where a run's log goes, and how an earlier run's is kept."""

import itertools
import math
import os
import time

from mlptools import messages
from mlptools.errors import CheckError, os_reason
from mlptools.records.reader import read_log
from mlptools.records.record import TOKEN

LOG_VARIABLE = "COMPLIANCE_FILE"
SEED_VARIABLE = "MLPTOOLS_SEED"
INTERRUPTED_BY = "interrupted_by"  # in run_stop's metadata, when the run did not end by its own choice

_CLOCK_KEYS = ("init_stop", "run_start", "run_stop")
_JOB_SCRIPT_KEYS = ("cache_clear", "init_start", "submission_")
_FLUSH_COUNTS_FOR_MS = 30 * 60_000


def default_log_path() -> str:
    return os.environ.get(LOG_VARIABLE) or "mlperf_compliance.log"


def holds_a_run(path: str, now_ms: float) -> bool:
    """Whether a run that began before `now_ms` wrote here. Job scripts and other ranks may have, too."""
    if not os.path.isfile(path):
        return False
    try:
        return any(
            record.key in _CLOCK_KEYS or (record.time_ms < now_ms and not record.key.startswith(_JOB_SCRIPT_KEYS))
            for record in read_log(path)
        )
    except CheckError:
        return False


def keep_earlier_run(path: str, now_ms: float = math.inf) -> None:
    if holds_a_run(path, now_ms):
        try:
            opening = _next_runs_opening(path, now_ms)
            kept = set_aside(path)
            if opening:
                _move_back(opening, kept, path)
            messages.info(f"{path} held an earlier run, which is now {kept}")
        except OSError as error:
            messages.warn(f"cannot move the earlier run out of {path}: {os_reason(error)}")


def _next_runs_opening(path: str, now_ms: float) -> bytes:
    """The last records, where they were logged since `now_ms`, or by a job script that has just flushed caches."""
    flushed_since_ms, opening = time.time() * 1000 - _FLUSH_COUNTS_FOR_MS, b""
    try:
        for record in read_log(path):
            is_new = record.time_ms >= (flushed_since_ms if record.key == "cache_clear" else now_ms)
            opening = opening + TOKEN + record.raw + b"\n" if is_new and record.key not in _CLOCK_KEYS else b""
    except CheckError:
        return b""
    return opening


def _move_back(opening: bytes, kept: str, path: str) -> None:
    with open(path, "ab") as file:
        file.write(opening)
    with open(kept, "r+b") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - len(opening)))
        if file.read() == opening:
            file.truncate(start)


def set_aside(path: str) -> str:
    """Rename a file to the first free `path.N`, which `result_*.txt` does not match."""
    kept = next(name for number in itertools.count(1) if not os.path.lexists(name := f"{path}.{number}"))
    os.rename(path, kept)
    return kept
