"""Learn of SIGTERM without taking it from the framework, and log it where it would end the process at once."""

import contextlib
import os
import select
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from mlptools import messages

_HEAD_START_SECONDS = 0.5

_active: "SigtermGuard | None" = None
_masks_before_fork: dict[int, Any] = {}


class SigtermGuard:
    """Notes that SIGTERM came. Only where no other handler is set does it call `last_action` and end the process.

    Python writes each handled signal to a wakeup pipe, whoever's handler it is. So the pipe tells of a signal that
    a later handler takes, and of one that waits for a main thread which is stuck in C++.
    """

    def __init__(self, last_action: Callable[[], None]) -> None:
        self._last_action = last_action  # it may be called twice
        self._previous: Any = None
        self._pipe: tuple[int, int] | None = None
        self._pipe_lock = threading.RLock()
        self._has_come = False
        self._was_handled = threading.Event()

    def install(self) -> None:
        """Start to listen for SIGTERM, unless it is ignored, handled in C, or this is not the main thread."""
        global _active
        if threading.current_thread() is not threading.main_thread():
            messages.warn("SIGTERM cannot be logged, as the run is entered outside the main thread")
            return
        if (previous := signal.getsignal(signal.SIGTERM)) in (signal.SIG_IGN, None):
            return
        if previous == signal.SIG_DFL and _is_caught():
            return  # by a handler in C, such as JAX's, which Python could not call or put back
        _active, self._previous = self, previous
        signal.signal(signal.SIGTERM, self._on_signal)
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        os.set_blocking(writer, False)
        if (taken := signal.set_wakeup_fd(writer, warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(taken)  # an event loop needs it
            os.close(reader)
            os.close(writer)
            return
        self._pipe = reader, writer
        threading.Thread(target=self._watch, args=(reader,), daemon=True, name="mlptools-sigterm").start()

    def remove(self) -> None:
        """Put back the earlier handler and wakeup pipe, unless others have replaced ours since."""
        global _active
        if _active is not self:
            return
        _active = None
        if threading.current_thread() is not threading.main_thread():
            return  # the handler stays, and from now on does what the earlier one did
        if self._is_current_handler():
            signal.signal(signal.SIGTERM, self._previous)
        if self._pipe:
            if (current := signal.set_wakeup_fd(-1)) != self._pipe[1]:
                signal.set_wakeup_fd(current)
            os.close(self._pipe[1])

    def has_come(self) -> bool:
        """Return whether SIGTERM has reached this process since `install`."""
        if _active is self and self._pipe:
            self._read_pipe(self._pipe[0])
        return self._has_come

    def may_have_missed_it(self) -> bool:
        """Return whether another handler has the signal while the wakeup pipe is not there to tell of it."""
        is_handled = callable(signal.getsignal(signal.SIGTERM)) or _is_caught()
        return is_handled and not self._is_current_handler() and self._pipe is None

    def _is_current_handler(self) -> bool:
        return bool(signal.getsignal(signal.SIGTERM) == self._on_signal)

    def _would_end_the_process(self) -> bool:
        # A container's first process ignores a signal for which it has no handler.
        return self._is_current_handler() and not callable(self._previous) and os.getpid() != 1

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._has_come = True
        self._was_handled.set()
        if callable(self._previous):
            self._previous(number, frame)
        elif self._would_end_the_process():
            try:
                if _active is self:
                    self._last_action()
            finally:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

    def _read_pipe(self, reader: int) -> bytes | None:
        """Return the signals that have come, None if there are none, and nothing once the pipe is closed."""
        with self._pipe_lock:
            try:
                numbers = os.read(reader, 65536)
            except BlockingIOError:
                return None
            self._has_come |= signal.SIGTERM in numbers
            return numbers

    def _watch(self, reader: int) -> None:
        poll = select.poll()
        poll.register(reader)
        while poll.poll() and (numbers := self._read_pipe(reader)) != b"":
            is_fatal = numbers and signal.SIGTERM in numbers and self._would_end_the_process()
            if is_fatal and not self._was_handled.wait(_HEAD_START_SECONDS) and self._would_end_the_process():
                with contextlib.suppress(Exception):
                    self._last_action()
                os._exit(128 + signal.SIGTERM)
        os.close(reader)


def _is_caught() -> bool:
    """Return whether Linux knows of a handler for SIGTERM, in any language."""
    with contextlib.suppress(OSError), open("/proc/self/status", "rb") as status:
        return any(line.startswith(b"SigCgt:") and int(line[7:], 16) >> signal.SIGTERM - 1 & 1 for line in status)
    return False


def _before_fork() -> None:
    # Until the child has let go of the pipe, its SIGTERM would look like the parent's.
    if _active:
        _masks_before_fork[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})


def _after_fork() -> None:
    if (mask := _masks_before_fork.pop(threading.get_ident(), None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _in_child() -> None:
    if _active:
        _active.remove()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
