"""Notice, before the clock starts, that one rank's barrier has met another rank's barrier from a different call.

Rank 1 posts its calls in the group's store, with the number of each one's collective, and rank 0 compares them with
its own. No collective is added, so a rank that meets `ssd_print` with a plain barrier notices nothing.
"""

import collections
import contextlib
import json
import time
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from mlptools import messages
from mlptools.distributed.torch_group import usable_distributed
from mlptools.logger.agreement import logger_store

_CALLS_KEY, _STARTED_KEY = "calls", "started"
_LEAVING_SECONDS = 1.0  # how long after one rank another may leave the same barrier


class Call(NamedTuple):
    """One call of the logger that holds a barrier, with the number of the collectives before it."""

    name: str  # such as ssd_print(key='seed')
    place: str
    occurrence: int
    collective: int
    is_on_all_ranks: bool  # each rank logs, perhaps under a key of its own

    def is_same(self, other: "Call") -> bool:
        """Tell whether two ranks' calls are the same occurrence of the same call."""
        return (self.name, self.occurrence) == (other.name, other.occurrence)

    def is_like(self, other: "Call") -> bool:
        """Tell whether two calls may rightly meet at one barrier."""
        return self.name == other.name or (self.is_on_all_ranks and other.is_on_all_ranks)


class _Pairing:
    def __init__(self) -> None:
        self.is_over = False
        self._counts: collections.Counter[str] = collections.Counter()
        self._latest: list[Call] = []

    def note(self, name: str, place: str, collective: int, all_ranks: bool) -> Call:
        self._counts[name] += 1
        call = Call(name, place, self._counts[name], collective, all_ranks)
        self._latest = [*self._latest[-1:], call]  # rank 1 is at most one barrier ahead when rank 0 looks
        return call

    def post(self, store: Any) -> None:
        store.set(_CALLS_KEY, json.dumps(self._latest))
        store.check([_CALLS_KEY])  # set does not wait for the store

    def compare(self, store: Any, own: Call) -> None:
        """Warn if rank 1 was in a different call at the barrier that rank 0 has just passed."""
        theirs = _posted(store)
        if any(map(own.is_same, theirs)):
            return
        for call in theirs:
            if call.collective == own.collective and not own.is_like(call):
                self.warn(f"{own.name} at {own.place} on rank 0 met {call.name} at {call.place} on rank 1")

    def look_for_early_start(self, store: Any, own: Call) -> None:
        """Warn if rank 1 has passed the call that starts the clock, which rank 0 has yet to enter."""
        # Point-to-point messages count as collectives under gloo, so a lower number alone is no proof.
        if any(own.is_same(call) and call.collective < own.collective for call in _posted(store)):
            deadline = time.monotonic() + _LEAVING_SECONDS
            while not (has_left := store.check([_STARTED_KEY])) and time.monotonic() < deadline:
                time.sleep(0.01)
            if has_left:
                self.warn(f"rank 1 has passed {own.name} before rank 0 reached it, at {own.place}")

    def warn(self, what: str) -> None:
        self.is_over = True  # every later call is off too
        messages.warn(
            f"barriers pair off wrongly, so ranks can train before run_start: {what}; "
            "make each earlier call on every rank, or with sync=False"
        )


_by_group: weakref.WeakKeyDictionary[Any, _Pairing] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def paired(name: str, place: str, starts_clock: bool = False, all_ranks: bool = False) -> Iterator[None]:
    """Check that the barrier inside is met by the same call on rank 1. Once the clock has started, it does nothing."""
    distributed = usable_distributed()
    group = distributed.group.WORLD if distributed else None
    pairing = None if group is None else _by_group.get(group) or _by_group.setdefault(group, _Pairing())
    if pairing is None or pairing.is_over or (collective := _collectives_so_far(distributed)) is None:
        yield
        return
    store, rank, own = (
        logger_store(distributed),
        distributed.get_rank(),
        pairing.note(name, place, collective, all_ranks),
    )
    if rank == 1:
        store.delete_key(_STARTED_KEY)
        pairing.post(store)
    elif starts_clock:
        pairing.look_for_early_start(store, own)
    yield
    if rank == 0 and not pairing.is_over:
        pairing.compare(store, own)
    elif rank == 1 and starts_clock:
        with contextlib.suppress(RuntimeError):  # rank 0 hosts the store, and may have ended
            store.set(_STARTED_KEY, "")
    pairing.is_over |= starts_clock


def _collectives_so_far(distributed: Any) -> int | None:
    """Return the group's count of collectives on ranks 0 and 1, and None elsewhere or if the backend keeps none."""
    if distributed.get_rank() > 1 or distributed.get_world_size() < 2:
        return None
    try:
        return int(distributed.group.WORLD._get_sequence_number_for_group())
    except RuntimeError:
        return None


def _posted(store: Any) -> list[Call]:
    return [Call(*call) for call in json.loads(store.get(_CALLS_KEY))] if store.check([_CALLS_KEY]) else []
