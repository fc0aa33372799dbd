"""Run one last action on SIGTERM, even while the main thread is stuck in a collective."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

_HEAD_START_SECONDS = 0.5

_active: "SigtermGuard | None" = None
_masks_before_fork: dict[int, Any] = {}


class SigtermGuard:
    """Afterwards the signal does what it did before: it ends the process, or calls the earlier handler.

    Python runs handlers only between the main thread's bytecodes. A thread on the wakeup pipe steps in when
    the main thread does not come back from C++. `action` may be called twice.
    """

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._previous: Any = None
        self._pipe: tuple[int, int] | None = None
        self._was_handled = threading.Event()

    def install(self) -> None:
        global _active
        previous = signal.getsignal(signal.SIGTERM)
        if threading.current_thread() is not threading.main_thread() or previous in (signal.SIG_IGN, None):
            return
        _active, self._previous = self, previous
        signal.signal(signal.SIGTERM, self._on_signal)
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        if (taken := signal.set_wakeup_fd(writer, warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(taken)  # an event loop needs it
            os.close(reader)
            os.close(writer)
            return
        self._pipe = reader, writer
        threading.Thread(target=self._watch, args=(reader,), daemon=True, name="mlptools-sigterm").start()

    def remove(self) -> None:
        global _active
        if _active is not self:
            return
        _active = None
        if self._is_in_charge():
            signal.signal(signal.SIGTERM, self._previous)
        if self._pipe:
            if (current := signal.set_wakeup_fd(-1)) != self._pipe[1]:
                signal.set_wakeup_fd(current)
            os.close(self._pipe[1])

    def _is_in_charge(self) -> bool:
        return bool(signal.getsignal(signal.SIGTERM) == self._on_signal)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._was_handled.set()
        try:
            if _active is self:  # a later handler may chain to this one in a forked child
                self._action()
        finally:
            if callable(self._previous):
                self._previous(number, frame)
            else:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

    def _watch(self, reader: int) -> None:
        with open(reader, "rb", buffering=0) as pipe:
            while numbers := pipe.read(64):
                if (
                    signal.SIGTERM in numbers
                    and not self._was_handled.wait(_HEAD_START_SECONDS)
                    and self._is_in_charge()
                ):
                    with contextlib.suppress(Exception):
                        self._action()
                    if not callable(self._previous):
                        os._exit(128 + signal.SIGTERM)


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
