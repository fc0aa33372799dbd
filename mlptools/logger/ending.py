"""Decide how a run has ended."""

import sys
import threading
from typing import Any

from mlptools.logger.process_log import process_log
from mlptools.logger.run_state import RunState
from mlptools.runlog.keys import INTERRUPTED_BY


def ending_of(state: RunState, claim: bool | str | None, error: BaseException | None, is_stop: bool) -> dict[str, Any]:
    """Return the status of run_stop, and what has interrupted the run if anything has.

    `claim` is the status that the script has given, `error` is the exception in flight, and `is_stop` is false for a
    run that is left without `stop`.
    """
    guard = process_log.sigterm
    if claim is not None:
        status = claim if isinstance(claim, str) else "success" if claim else "aborted"
    elif is_failure(error) or (guard.has_come and not is_stop):
        status = "aborted"
    elif state.knows_outcome():
        status = "success" if state.has_reached_target() else "aborted"
    else:
        status = "success" if is_stop and error is None and not guard.has_come else "aborted"

    if guard.has_come and not (status == "success" and state.has_reached_target()):
        return {"status": status, INTERRUPTED_BY: "SIGTERM"}
    # A handler that the guard cannot see may have turned SIGTERM into sys.exit(0).
    if claim is None and error and status == "aborted" and (is_failure(error) or guard.may_have_missed_it()):
        return {"status": status, INTERRUPTED_BY: type(error).__name__}
    return {"status": status}


def is_failure(error: BaseException | None) -> bool:
    """Tell whether there is an exception, other than that of an exit with status 0."""
    return error is not None and not (isinstance(error, SystemExit) and not error.code)


def exception_in_flight() -> BaseException | None:
    """Return the exception that is being handled or unwound, or at exit the one that has ended the program."""
    is_at_exit = not threading.main_thread().is_alive()
    return sys.exc_info()[1] or (getattr(sys, "last_value", None) if is_at_exit else None)
