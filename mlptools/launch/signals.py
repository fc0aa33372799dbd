"""Set the launcher's own signal handlers for a while. Outside the main thread, nothing is changed."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@contextlib.contextmanager
def handlers_restored() -> Iterator[tuple[signal.Signals, ...]]:
    """Give the signals whose handlers may be set, and put those handlers back afterwards."""
    numbers = ENDING_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.getsignal(number) for number in numbers}
    try:
        yield numbers
    finally:
        for number, handler in handlers.items():
            if handler is not None:
                signal.signal(number, handler)


@contextlib.contextmanager
def ending_signals_as_exit(numbers: tuple[signal.Signals, ...] = ENDING_SIGNALS) -> Iterator[None]:
    """Raise SystemExit on a signal that would end the launcher, so that it takes its job with it, as on Ctrl-C."""
    with handlers_restored() as settable:
        for number in set(numbers) & set(settable):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda number, _: sys.exit(128 + number))
        yield


@contextlib.contextmanager
def only_ctrl_c() -> Iterator[None]:
    """Ignore the other ending signals, which schedulers repeat, while the ranks use their grace."""
    with handlers_restored() as numbers:
        for number in set(numbers) - {signal.SIGINT}:
            signal.signal(number, signal.SIG_IGN)
        yield


@contextlib.contextmanager
def outliving_a_hangup() -> Iterator[None]:
    """Go on after SIGHUP. That takes a handler, since a job would inherit the signal if it were ignored."""
    with handlers_restored() as settable:
        if signal.SIGHUP in settable and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
            signal.signal(signal.SIGHUP, lambda *_: None)
        yield
