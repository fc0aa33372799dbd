"""Say where a rank is waiting when the others do not come, which is most often `if rank == 0: ssd_print(...)`."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Iterator

from mlptools import messages, settings
from mlptools.distributed.group import collectives
from mlptools.distributed.ranks import rank_for_logging
from mlptools.errors import MlptoolsError

_HELP = "Every rank must make this call, or give ssd_print sync=False"

_waits: dict[int, tuple[str, float]] = {}  # by thread: the call, and when it began to wait


@contextlib.contextmanager
def waiting_in(call: str) -> Iterator[None]:
    """Warn if the collectives inside take long, or fail. `call` names what the user called, and where."""
    if not collectives():
        yield
        return
    _start_watching(os.getpid())
    _waits[threading.get_ident()] = call, time.monotonic()
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, MlptoolsError):
            messages.warn(f"rank {rank_for_logging()} could not meet the others in {call}. {_HELP}")
        raise
    finally:
        _waits.pop(threading.get_ident(), None)


@functools.cache
def _start_watching(pid: int) -> None:
    """Start one thread for each process, so that a barrier on the clock pays for no timer."""
    threading.Thread(target=_watch, args=(settings.wait_seconds(),), daemon=True, name="mlptools-waits").start()


def _watch(patience: float) -> None:
    while True:
        time.sleep(min(patience / 10, 2))
        for thread, (call, began) in list(_waits.items()):
            if time.monotonic() - began > patience:
                _waits.pop(thread, None)
                messages.warn(f"rank {rank_for_logging()} has waited {patience:g} s for the others in {call}. {_HELP}")
