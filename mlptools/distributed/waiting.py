"""Name the ranks that keep the others waiting, which is most often after `if rank == 0: ssd_print(...)`.

A rank whose wait has become long adds itself to a list in the group's store. The first to do so reads the list, and
warns for all. So a short wait touches no store, and the work of a long one is linear in the ranks.
"""

import contextlib
import dataclasses
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mlptools import messages, settings
from mlptools.callers import callers_place
from mlptools.errors import MlptoolsError
from mlptools.text import listing

_HELP = "Every rank must make this call, or give ssd_print sync=False"
_STORE_SECONDS = 5.0  # after which a store counts as silent
_MOST_NAMED = 16


@dataclasses.dataclass
class _Wait:
    call: str
    awaited: Callable[[], Sequence[int]]
    began: float
    is_over: threading.Event = dataclasses.field(default_factory=threading.Event)
    reporter: threading.Thread | None = None  # once the wait is long; a store that hangs must not stop the timer
    is_reported: bool = False


class LongWaits:
    """Times one rank's waits for its group. One thread serves them all, so that a barrier starts no timer.

    `connect` returns a store that a thread can use while the main one waits, or None if the backend has none.
    """

    def __init__(self, rank: int, connect: Callable[[], Any]) -> None:
        self._rank, self._connect = rank, connect
        self._limit = settings.wait_seconds()
        self._tick = min(self._limit / 20, 1)
        self._wait: _Wait | None = None
        threading.Thread(target=_time, args=(weakref.ref(self), self._tick), daemon=True, name="mlptools-timer").start()

    @contextlib.contextmanager
    def timing(self, call: str, awaited: Callable[[], Sequence[int]]) -> Iterator[None]:
        """Time the code inside, which waits for the ranks that `awaited` returns. It also warns if that code fails."""
        if self._wait:  # one of the logger's calls, made by another
            yield
            return
        self._wait = wait = _Wait(f"{call} at {callers_place()}", awaited, time.monotonic())
        try:
            yield
        except RuntimeError as error:
            if not isinstance(error, MlptoolsError):
                messages.warn(f"rank {self._rank} could not meet the others in {wait.call}. {_HELP}")
            raise
        finally:
            self._wait = None
            wait.is_over.set()
            if wait.reporter and wait.reporter.is_alive():
                wait.reporter.join(_STORE_SECONDS)  # a thread that is inside torch when Python exits aborts the process

    def look(self) -> None:
        """Report the current wait if it has become long."""
        if (wait := self._wait) is None or wait.is_reported:
            return
        waited = time.monotonic() - wait.began
        if wait.reporter is None and waited > self._limit:
            wait.reporter = threading.Thread(target=self._report, args=(wait,), daemon=True, name="mlptools-long-wait")
            wait.reporter.start()
        if waited > 2 * self._limit + _STORE_SECONDS:
            self._warn_without_names(wait, "the store does not answer")

    def _report(self, wait: _Wait) -> None:
        with contextlib.suppress(RuntimeError):  # `look` warns if the store cannot be used
            if wait.is_over.is_set():
                return
            if (store := self._connect()) is None:
                self._warn_without_names(wait, "this backend has no store")
                return
            awaited = wait.awaited()
            speaker_key = f"speaker/{hash(tuple(awaited))}"
            store.append("waiting", f"+{self._rank} ")
            if int(store.compare_set(speaker_key, "", str(self._rank))) == self._rank:
                self._name_absent_ranks(wait, awaited, store)
            wait.is_reported = True
            wait.is_over.wait()
            store.append("waiting", f"-{self._rank} ")
            store.compare_set(speaker_key, str(self._rank), "")

    def _name_absent_ranks(self, wait: _Wait, awaited: Sequence[int], store: Any) -> None:
        # Ranks that came later add themselves later, so several names are certain only at the second look.
        for limits in (1.1, 2):
            if wait.is_over.wait(wait.began + limits * self._limit + 2 * self._tick - time.monotonic()):
                return
            is_waiting = {int(entry[1:]): entry[0] == "+" for entry in store.get("waiting").decode().split()}
            if len(absent := [rank for rank in awaited if not is_waiting.get(rank)]) <= 1:
                break
        when = f"after {self._limit:g} s in {wait.call}"
        if not absent:
            messages.warn(
                f"no rank is missing {when}, so a device is still at work, or the ranks wait in different calls"
            )
            return
        names = [
            f"rank {rank}{_on_host(store, rank) if index < _MOST_NAMED else ''}" for index, rank in enumerate(absent)
        ]
        messages.warn(
            f"{listing(names, most=_MOST_NAMED)} {'have' if names[1:] else 'has'} not arrived {when}. {_HELP}"
        )

    def _warn_without_names(self, wait: _Wait, reason: str) -> None:
        wait.is_reported = True
        messages.warn(
            f"rank {self._rank} has waited {self._limit:g} s in {wait.call}; "
            f"{reason}, so the absent ranks cannot be named. {_HELP}"
        )


def publish_host(store: Any, rank: int, host: str) -> None:
    """Leave this rank's host name in the group's store, for when it is the one that the others wait for."""
    store.set(f"host/{rank}", host)


def _on_host(store: Any, rank: int) -> str:
    return f" on {store.get(f'host/{rank}').decode()}" if store.check([f"host/{rank}"]) else ""


def _time(reference: "weakref.ref[LongWaits]", tick: float) -> None:
    while waits := reference():
        waits.look()
        del waits  # so that the thread ends with its group
        time.sleep(tick)
