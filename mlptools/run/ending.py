"""Decide how a run has ended."""

import signal
import sys
import threading
import traceback
from typing import Any

from mlptools.records.keys import INTERRUPTED_BY
from mlptools.run.state import RunState


def ending_of(state: RunState, claim: bool | str | None, error: BaseException | None, is_stop: bool) -> dict[str, Any]:
    """Return the status of run_stop, and what has interrupted the run if anything has.

    `claim` is the status that the script has given, `error` is the exception in flight, and `is_stop` is false for a
    run that is left without `stop`.
    """
    if claim is not None:
        return {"status": claim if isinstance(claim, str) else "success" if claim else "aborted"}
    if is_failure(error):
        return {"status": "aborted", INTERRUPTED_BY: _signal_behind(error) or type(error).__name__}
    has_succeeded = state.has_reached_target() if state.knows_outcome() else is_stop and error is None
    return {"status": "success" if has_succeeded else "aborted"}


def is_failure(error: BaseException | None) -> bool:
    """Tell whether there is an exception, other than that of a `sys.exit(0)` by the script's own choice."""
    # Lightning turns SIGTERM into a subclass of SystemExit that has no status.
    return error is not None and not (type(error) is SystemExit and not error.code and not _signal_behind(error))


def _signal_behind(error: BaseException | None) -> str | None:
    """Return the name of the signal whose handler has called `sys.exit(0)`, as one does after saving a checkpoint."""
    if type(error) is not SystemExit or error.code:
        return None
    called = {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)}
    numbers = signal.SIGTERM, *signal.Signals  # it goes first, as one function may handle several
    return next((each.name for each in numbers if getattr(signal.getsignal(each), "__code__", None) in called), None)


def exception_in_flight() -> BaseException | None:
    """Return the exception that is being handled or unwound, or at exit the one that has ended the program."""
    is_at_exit = not threading.main_thread().is_alive()
    return sys.exc_info()[1] or (getattr(sys, "last_value", None) if is_at_exit else None)


def error_at_exit(state: RunState) -> BaseException | None:
    """Return what has ended a run that is still open when its process exits, or None if it has ended by choice."""
    # sys.exit leaves no trace by now, so only the target tells the two apart.
    return exception_in_flight() or (None if state.has_reached_target() else SystemExit(1))
