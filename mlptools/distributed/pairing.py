"""Notice, before the clock starts, that one rank's barrier has met another rank's barrier from a different call.

Rank 1 posts its calls in the group's store, and rank 0 compares them with its own. No collective is added, so a rank
that meets `ssd_print` with a plain barrier notices nothing.
"""

import collections
import contextlib
import json
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from mlptools import messages
from mlptools.callers import callers_place
from mlptools.distributed.meeting import peek

if TYPE_CHECKING:
    from mlptools.distributed.group import Group

_KEY = "calls"
_LEAVING_SECONDS = 1.0  # how long after one rank another may leave the same barrier


class Call(NamedTuple):
    """One call of the logger that holds a barrier, with the number of the collectives before it."""

    name: str  # such as ssd_print(key='seed')
    occurrence: int
    place: str
    collective: int
    is_on_all_ranks: bool  # each rank logs, perhaps under a key of its own
    is_over: bool = False

    def is_same(self, other: "Call") -> bool:
        """Tell whether two ranks' calls are the same occurrence of the same call."""
        return (self.name, self.occurrence) == (other.name, other.occurrence)

    def is_like(self, other: "Call") -> bool:
        """Tell whether two calls may rightly meet at one barrier."""
        return self.name == other.name or (self.is_on_all_ranks and other.is_on_all_ranks)


class Pairing:
    """One rank's part in the comparison, which ends when the clock starts or at the first warning."""

    def __init__(self, group: "Group") -> None:
        self._group = group
        self._is_over = group.size < 2 or group.rank > 1
        self._counts: collections.Counter[str] = collections.Counter()
        self._before: list[Call] = []  # rank 1 is at most one barrier ahead when rank 0 looks

    @contextlib.contextmanager
    def checked(self, name: str, starts_clock: bool = False, all_ranks: bool = False) -> Iterator[None]:
        """Check that the barrier inside is met by the same call on the other rank."""
        if self._is_over or (store := self._group.store()) is None:
            yield
            return
        self._counts[name] += 1
        own = Call(name, self._counts[name], callers_place(), self._group.collectives_so_far(), all_ranks)
        if self._group.rank == 1:
            store.set(_KEY, json.dumps([*self._before, own]))
            store.check([_KEY])  # so that it has arrived before the barrier
            yield
            self._before = [own._replace(is_over=True)]
            with contextlib.suppress(RuntimeError):  # rank 0 hosts the store, and may have ended
                store.set(_KEY, json.dumps(self._before))
        else:
            if starts_clock:
                self._look_for_early_start(store, own)
            yield
            self._compare(store, own)
        self._is_over |= starts_clock

    def _look_for_early_start(self, store: Any, own: Call) -> None:
        """Warn if rank 1 has passed the call that starts the clock, which rank 0 has yet to enter."""
        if any(own.is_same(it) and it.collective < own.collective and _ends(store, it) for it in _posted(store)):
            self._warn(f"rank 1 has passed {own.name} before rank 0 reached it, at {own.place}")

    def _compare(self, store: Any, own: Call) -> None:
        """Warn if rank 1 was in a different call at the barrier that rank 0 has just passed."""
        theirs = _posted(store)
        if self._is_over or any(map(own.is_same, theirs)):
            return
        for call in theirs:
            if call.collective == own.collective and not own.is_like(call) and _ends(store, call):
                self._warn(f"{own.name} at {own.place} on rank 0 met {call.name} at {call.place} on rank 1")

    def _warn(self, what: str) -> None:
        self._is_over = True  # every later call is off too
        messages.warn(
            f"barriers pair off wrongly, so ranks can train before run_start: {what}; "
            "make each earlier call on every rank, or with sync=False"
        )


def _ends(store: Any, call: Call) -> bool:
    """Tell whether rank 1 gets through a call while rank 0 stands still, which the counts alone do not prove.

    gloo counts point-to-point messages too, and for most vendors' backends only mlptools' own barriers are counted.
    """
    deadline = time.monotonic() + _LEAVING_SECONDS
    while not any(each.is_same(call) and each.is_over for each in _posted(store)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _posted(store: Any) -> list[Call]:
    return [Call(*call) for call in json.loads(peek(store, _KEY) or "[]")]
