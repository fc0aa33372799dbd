"""Learn of SIGTERM without changing what it does, and log it where it would end the process at once."""

import contextlib
import ctypes
import faulthandler
import importlib
import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from mlptools import messages

_HEAD_START_SECONDS = 0.5  # for the main thread, before another one logs
_DEADLINE_SECONDS = 2.0  # after which the process ends, logged or not

# What signal.signal and getsignal call, under whichever name they were imported.
_signal: Any = importlib.import_module("_signal")
_set_handler, _get_handler = _signal.signal, _signal.getsignal
_faulthandler: Any = faulthandler
_register_dump: Any = getattr(faulthandler, "register", None)  # Windows has none


class SigtermGuard:
    """Stands in front of whichever handler the script sets for SIGTERM, where the script cannot see it.

    Scripts and frameworks decide what to do by the handler that they find. Some call it only to end the process, and
    others on their way to a checkpoint, so no handler that they could see would be right for both.
    """

    def __init__(self) -> None:
        self.has_come = False
        self._last_action: Callable[[], None] | None = None
        self._theirs: Any = None  # the script's handler, while the guard is in front of it
        self._alarm = -1  # the pipe that wakes the watching thread
        self._masks_before_fork: dict[int, Any] = {}

    def install(self, last_action: Callable[[], None]) -> None:
        """Start to listen. If SIGTERM is to end the process, `last_action` is called first, perhaps twice."""
        self.has_come = False
        if threading.current_thread() is not threading.main_thread():
            messages.warn("SIGTERM cannot be logged, as the run is entered outside the main thread")
            return
        self._last_action = last_action
        theirs = _get_handler(signal.SIGTERM)
        if self._theirs is not None or theirs is None or (theirs == signal.SIG_DFL and _is_caught()):
            return  # the last two are handlers in C, such as JAX's, which Python could not call or put back
        reader, self._alarm = os.pipe()
        threading.Thread(target=self._watch, args=(reader,), daemon=True, name="mlptools-sigterm").start()
        self._set(signal.SIGTERM, theirs)
        _signal.signal, _signal.getsignal, _faulthandler.register = self._set, self._get, self._register

    def remove(self) -> None:
        """Step aside. Only the main thread can; after any other, the guard stays and passes the signal on."""
        self._last_action = None
        if self._theirs is not None and threading.current_thread() is threading.main_thread():
            _signal.signal, _signal.getsignal, _faulthandler.register = _set_handler, _get_handler, _register_dump
            self._hand_to(self._theirs)
            self._theirs = None
            os.close(self._alarm)

    def may_have_missed_it(self) -> bool:
        """Return whether SIGTERM has a handler that the guard is not in front of."""
        return self._theirs is None and _is_caught()

    def before_fork(self) -> None:
        """Hold SIGTERM back. Until a child has removed the guard, its signal would look like the parent's."""
        if self._theirs is not None:
            self._masks_before_fork[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})

    def after_fork(self) -> None:
        if (mask := self._masks_before_fork.pop(threading.get_ident(), None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _get(self, number: int) -> Any:
        return self._theirs if number == signal.SIGTERM else _get_handler(number)

    def _set(self, number: int, handler: Any) -> Any:
        is_valid = callable(handler) or handler in (signal.SIG_DFL, signal.SIG_IGN)
        if number != signal.SIGTERM or not is_valid or threading.current_thread() is not threading.main_thread():
            return _set_handler(number, handler)  # which raises for the last two
        self._hand_to(handler if handler == signal.SIG_IGN else self._on_signal)
        previous, self._theirs = self._theirs, handler
        if self._is_fatal():
            # Python's handlers wait for the main thread, which may be stuck in a collective. This one is in C.
            _register_dump(signal.SIGTERM, self._alarm, all_threads=False, chain=True)
        return previous

    def _register(self, signum: int, *args: Any, **kwargs: Any) -> None:
        if signum == signal.SIGTERM and self._is_fatal():
            self.remove()  # faulthandler has one place for each signal, and the script comes first
        _register_dump(signum, *args, **kwargs)

    def _hand_to(self, handler: Any) -> None:
        if self._is_fatal():
            faulthandler.unregister(signal.SIGTERM)
        _set_handler(signal.SIGTERM, handler)

    def _is_fatal(self) -> bool:
        # A container's first process ignores a signal for which it has no handler.
        return self._theirs == signal.SIG_DFL and os.getpid() != 1

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self.has_come = True
        if callable(self._theirs):
            self._theirs(number, frame)
        elif self._is_fatal():
            self._log_and_end()

    def _watch(self, reader: int) -> None:
        with open(reader, "rb") as pipe:
            if any(line.startswith(b"Stack (") for line in pipe):  # the pipe may have the number of a closed stdout
                threading.Timer(_HEAD_START_SECONDS, self._log_and_end).start()
                time.sleep(_DEADLINE_SECONDS)  # logging may be stuck, as on a full stdout
                _end_process()

    def _log_and_end(self) -> None:
        self.has_come = True  # which a main thread that is stuck has not noted
        try:
            if self._last_action:
                self._last_action()
        finally:
            _end_process()


def _end_process() -> None:
    ctypes.pythonapi.PyOS_setsig(signal.SIGTERM, None)  # the default; signal.signal sets it only in the main thread
    os.kill(os.getpid(), signal.SIGTERM)


def _is_caught() -> bool:
    """Return whether Linux knows of a handler for SIGTERM, in any language."""
    with contextlib.suppress(OSError), open("/proc/self/status", "rb") as status:
        return any(line.startswith(b"SigCgt:") and int(line[7:], 16) >> signal.SIGTERM - 1 & 1 for line in status)
    return False
