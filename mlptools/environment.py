"""The environment variables that mlptools defines. docs/reference/environment.md describes each."""

import os
from collections.abc import Mapping

# For users to set.
LOG_FILE = "COMPLIANCE_FILE"
CHECK = "MLPTOOLS_CHECK"
RULESET = "MLPTOOLS_RULESET"
SEED = "MLPTOOLS_SEED"
WAIT_SECONDS = "MLPTOOLS_WAIT_SECONDS"
GRACE_SECONDS = "MLPTOOLS_GRACE_SECONDS"
SUBMISSION_ORG = "MLPERF_SUBMISSION_ORG"
SUBMISSION_PLATFORM = "MLPERF_SUBMISSION_PLATFORM"

# What a process tells those that it starts.
RUN_SEED = "MLPTOOLS_RUN_SEED"
CALLBACK_SEED = "MLPTOOLS_CALLBACK_SEED"
STREAM = "MLPTOOLS_STREAM"
TRACE = "MLPTOOLS_TRACE"
TRACE_STEPS = "MLPTOOLS_TRACE_STEPS"
TRACE_SAMPLED_STEPS = "MLPTOOLS_TRACE_SAMPLED_STEPS"
TRACE_EARLIER = "MLPTOOLS_TRACE_EARLIER"
TRACE_LOG = "MLPTOOLS_TRACE_LOG"
RESULT_FILE = "MLPTOOLS_RESULT_FILE"
JOB_MARK = "MLPTOOLS_JOB_MARK"
LONE_GROUP = "MLPTOOLS_LONE_GROUP"
BOUND_CPUS = "MLPTOOLS_BOUND_CPUS"
DEFAULT_THREADS = "MLPTOOLS_DEFAULT_OMP_NUM_THREADS"


def read(name: str) -> str:
    """Return a variable's text without the spaces around it, or "" if it is not set."""
    return os.environ.get(name, "").strip()


def log_path(name: str | None = None) -> str:
    """Return the log file with this name, or the default one. A try of `reproduce` gets its own, whatever the name."""
    return os.environ.get(TRACE_LOG) or named_log_path(name)


def named_log_path(name: str | None) -> str:
    """Return the file that a script means by this name for its log, or by none."""
    return name or os.environ.get(LOG_FILE) or "mlperf_compliance.log"


def records_file(result_file: str) -> str:
    """Return the COMPLIANCE_FILE of a series' job. It is not the result file, so that the latter has one writer."""
    return f"{os.path.abspath(result_file)}.records"


def is_launchers_copy(path: str) -> bool:
    """Return whether a log file is only the copy that a series asks for, beside the result file that it writes."""
    return RESULT_FILE in os.environ and path == records_file(os.environ[RESULT_FILE])


def replace(values: Mapping[str, str | None]) -> dict[str, str | None]:
    """Set the variables, or unset those that are given None, and return the values that undo it."""
    before = {name: os.environ.get(name) for name in values}
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    return before


def at_start_of(pid: int) -> dict[str, str]:
    """Return the variables that a process was started with. Raise OSError if Linux does not show them."""
    with open(f"/proc/{pid}/environ", "rb") as file:
        entries = os.fsdecode(file.read()).split("\0")
    return {name: value for name, _, value in (entry.partition("=") for entry in entries)}
