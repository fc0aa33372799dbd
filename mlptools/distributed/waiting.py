"""Name the ranks that keep the others waiting, which is most often after `if rank == 0: ssd_print(...)`.

A rank that has waited for a while signs a roster in the store, from a thread. The first to lose its patience reads the
roster and speaks for all. So a short wait touches no store, and the work of a long one is linear in the ranks.
"""

import contextlib
import dataclasses
import json
import socket
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mlptools import messages, settings
from mlptools.callers import callers_place
from mlptools.distributed.meeting import peek
from mlptools.errors import MlptoolsError
from mlptools.text import listing

if TYPE_CHECKING:
    from mlptools.distributed.group import Group

_HELP = "Every rank must make this call, or give ssd_print sync=False"
_STORE_SECONDS = 5.0  # after which a store counts as silent


@dataclasses.dataclass
class _Wait:
    call: str
    awaited: Sequence[int]
    began: float
    lock: "threading.Lock | None" = None  # made once the wait is long, and held while its thread uses the store
    roster: Any = None
    is_reported: bool = False

    @property
    def speaker_key(self) -> str:
        return f"speaker/{hash(tuple(self.awaited))}"


class LongWaits:
    """Watches one rank's waits for its group, with one thread, so that a barrier on the clock pays for no timer."""

    def __init__(self, group: "Group") -> None:
        self._group, self._rank = group, group.rank
        self._patience = settings.wait_seconds()
        self._tick = min(self._patience / 20, 1)
        self._wait: _Wait | None = None
        roster = group.roster_store(is_for_thread=False)
        self._has_roster = roster is not None
        self._sign(roster, is_waiting=False)  # so that the others know this rank's host, should it be the late one
        threading.Thread(target=_watch, args=(weakref.ref(self), self._tick), daemon=True).start()

    @contextlib.contextmanager
    def watching(self, call: str, awaited: Sequence[int] | None) -> Iterator[None]:
        """Watch the code inside, which waits for the `awaited` ranks, or for all. It also warns if that fails."""
        if self._wait:  # one of the logger's calls, made by another
            yield
            return
        wait = _Wait(f"{call} at {callers_place()}", awaited or range(self._group.size), time.monotonic())
        self._wait = wait
        try:
            yield
        except RuntimeError as error:
            if not isinstance(error, MlptoolsError):
                messages.warn(f"rank {self._rank} could not meet the others in {wait.call}. {_HELP}")
            raise
        finally:
            self._wait = None
            # Here and not in the thread: one that is inside torch when Python exits aborts the process.
            if wait.lock and wait.lock.acquire(timeout=_STORE_SECONDS):
                self._sign(wait.roster, is_waiting=False, speaker_key=wait.speaker_key if wait.is_reported else None)
                wait.roster = None

    def look(self) -> None:
        """Attend to the current wait if it has become long."""
        if (wait := self._wait) is None or wait.is_reported:
            return
        waited = time.monotonic() - wait.began
        if self._has_roster and wait.lock is None and waited > self._patience / 10:
            wait.lock = threading.Lock()
            threading.Thread(target=self._attend, args=(wait, wait.lock), daemon=True).start()
        if waited > (2 * self._patience + _STORE_SECONDS if self._has_roster else self._patience):
            wait.is_reported = True
            messages.warn(
                f"rank {self._rank} has waited {self._patience:g} s in {wait.call}, "
                f"and no store tells for whom. {_HELP}"
            )

    def _attend(self, wait: _Wait, lock: threading.Lock) -> None:
        with contextlib.suppress(RuntimeError):  # `look` speaks if the store cannot
            with lock:
                if self._wait is not wait:
                    return
                wait.roster = self._group.roster_store(is_for_thread=True)
                self._sign(wait.roster, is_waiting=True)
            # By then, every rank that came within the patience has signed.
            time.sleep(max(0, wait.began + 1.1 * self._patience + 2 * self._tick - time.monotonic()))
            with lock:
                if self._wait is wait and wait.roster:
                    if int(wait.roster.compare_set(wait.speaker_key, "", str(self._rank))) == self._rank:
                        messages.warn(self._report(wait, wait.roster))
                    wait.is_reported = True

    def _sign(self, roster: Any, is_waiting: bool, speaker_key: str | None = None) -> None:
        if roster:
            with contextlib.suppress(RuntimeError):
                roster.append("roster", f"{json.dumps([self._rank, socket.gethostname(), is_waiting])}\n")
                if speaker_key:
                    roster.compare_set(speaker_key, str(self._rank), "")

    def _report(self, wait: _Wait, roster: Any) -> str:
        signed = map(json.loads, peek(roster, "roster").splitlines())
        latest = {rank: (host, is_waiting) for rank, host, is_waiting in signed}
        placement = self._group.placement()
        unsigned = socket.gethostname() if placement.local_size == placement.world_size else "an unknown host", False
        states = ((rank, *latest.get(rank, unsigned)) for rank in wait.awaited)
        if absent := [f"rank {rank} on {host}" for rank, host, is_waiting in states if not is_waiting]:
            who = f"{listing(absent, most=16)} {'has' if len(absent) == 1 else 'have'}"
            return f"{who} not arrived after {self._patience:g} s in {wait.call}. {_HELP}"
        return (
            f"no rank is missing after {self._patience:g} s in {wait.call}, "
            "so a device is still at work, or the ranks wait in different calls"
        )


def _watch(reference: "weakref.ref[LongWaits]", tick: float) -> None:
    while waits := reference():
        waits.look()
        del waits  # so that the thread ends with its group
        time.sleep(tick)
