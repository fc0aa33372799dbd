"""Where a run's log goes, and how an earlier run's is kept."""

import itertools
import math
import os

from mlptools import messages
from mlptools.errors import CheckError, os_reason
from mlptools.records.reader import read_log

LOG_VARIABLE = "COMPLIANCE_FILE"
SEED_VARIABLE = "MLPTOOLS_SEED"
INTERRUPTED_BY = "interrupted_by"  # in run_stop's metadata, when the run did not end by its own choice

_CLOCK_KEYS = ("init_stop", "run_start", "run_stop")
_JOB_SCRIPT_KEYS = ("cache_clear", "init_start", "submission_")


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
            messages.info(f"{path} held an earlier run, which is now {set_aside(path)}")
        except OSError as error:
            messages.warn(f"cannot move the earlier run out of {path}: {os_reason(error)}")


def set_aside(path: str) -> str:
    """Rename a file to the first free `path.N`, which `result_*.txt` does not match."""
    kept = next(name for number in itertools.count(1) if not os.path.lexists(name := f"{path}.{number}"))
    os.rename(path, kept)
    return kept
