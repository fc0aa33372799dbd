"""Ranks meet in torch's key-value store, which lets them name those that did not come.

Each rank makes a few small requests and one rank reads the list of arrivals, so the store's work is linear in the
number of ranks. The last rank to leave deletes the meeting's keys.
"""

import contextlib
import itertools
import json
import secrets
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from mlptools.errors import DistError
from mlptools.text import listing

_GRACE_SECONDS = 5.0  # for a verdict to be written, and then to be read
_ALL_CAME = "all came "  # and a token; any other verdict is the error's text
_KEYS = ("verdict", "judged", "judges", "arrivals", "inside")


def roll_call(
    store: Any, rank: int, world_size: int, host: str, seconds: float, fault: str, note: str = ""
) -> tuple[str, dict[int, str]]:
    """Wait for all ranks as `meet` does, and return its token and the `note` of each rank that is on this host."""
    neighbours, readers = f"neighbours/{host}", f"readers/{host}"
    try:
        store.append(neighbours, f"{json.dumps([rank, note])}\n")
        token = meet(store, "roll-call", rank, range(world_size), seconds, fault)
        here = dict(sorted(map(json.loads, peek(store, neighbours).splitlines())))
        if store.add(readers, 1) == len(here):
            _delete(store, [neighbours, readers])
    except DistError:
        _delete(store, [neighbours])
        raise
    except RuntimeError:
        raise _store_has_gone(fault) from None
    return token, here


def meet(
    store: Any, name: str, rank: int, ranks: Sequence[int], seconds: float, fault: str, rank_0_goes_last: bool = False
) -> str:
    """Wait until all `ranks` have called this with the same `name`, and return a new random token that they share.

    After `seconds`, all that came raise the same DistError: the absent ranks, followed by `fault`. Rank 0 then goes
    last, as the store may end with its process; with `rank_0_goes_last` it always does.
    """
    try:
        place = _place_without_failure(store, name)
        store.append(f"{place}/arrivals", f"{rank} ")
        # The list has the last word, as the count includes ranks that were killed here before a restart.
        if store.add(f"{place}/inside", 1) >= len(ranks) and not _absent(store, place, ranks):
            _write_verdict(store, place, ranks, fault)
        if not _appears(store, f"{place}/judged", seconds):
            is_first = store.add(f"{place}/judges", 1) == 1
            if is_first or not _appears(store, f"{place}/judged", _GRACE_SECONDS):
                _write_verdict(store, place, ranks, fault)
        verdict = peek(store, f"{place}/verdict") or f"this rank {fault}"
    except RuntimeError:
        raise _store_has_gone(fault) from None
    has_failed = not verdict.startswith(_ALL_CAME)
    _leave(store, place, goes_last=rank == 0 and (has_failed or rank_0_goes_last))
    if has_failed:
        raise DistError(verdict)
    return verdict.removeprefix(_ALL_CAME)


def _place_without_failure(store: Any, name: str) -> str:
    """Return the prefix for the meeting's keys, passing over any failure that killed ranks could not clear away."""
    places = (f"{name}/{number}" for number in itertools.count())
    return next(place for place in places if (peek(store, f"{place}/verdict") or _ALL_CAME).startswith(_ALL_CAME))


def _write_verdict(store: Any, place: str, ranks: Sequence[int], fault: str) -> None:
    """Write who is absent, unless another rank has done so."""
    verdict = _ALL_CAME + secrets.token_hex(8)
    if absent := _absent(store, place, ranks):
        verdict = f"{listing([f'rank {rank}' for rank in absent], most=16)} {fault}"
        if 2 * len(absent) >= len(ranks):  # those that gave up have left no trace
            verdict += ", or had given up before this rank came"
    store.compare_set(f"{place}/verdict", "", verdict)
    store.set(f"{place}/judged", "")  # in torch 2.6's store, compare_set wakes nobody


def _leave(store: Any, place: str, goes_last: bool) -> None:
    """Count this rank out, and delete the meeting's keys if no other is left."""
    with contextlib.suppress(RuntimeError):
        deadline = time.monotonic() + _GRACE_SECONDS
        while goes_last and store.add(f"{place}/inside", 0) > 1 and time.monotonic() < deadline:
            time.sleep(0.05)
        if store.add(f"{place}/inside", -1) <= 0:
            _delete(store, [f"{place}/{key}" for key in _KEYS])


def _absent(store: Any, place: str, ranks: Sequence[int]) -> list[int]:
    return sorted(set(ranks) - set(map(int, peek(store, f"{place}/arrivals").split())))


def peek(store: Any, key: str) -> str:
    """Return the key's value, or "" if it has none."""
    # Unlike get, this compare_set cannot hang on a key that is deleted just after the check.
    value: str = store.compare_set(key, "", "").decode() if store.check([key]) else ""
    return value


def _appears(store: Any, key: str, seconds: float) -> bool:
    try:
        store.wait([key], timedelta(seconds=max(seconds, 0.001)))
    except RuntimeError:
        return False
    return True


def _delete(store: Any, keys: Sequence[str]) -> None:
    with contextlib.suppress(RuntimeError):
        for key in keys:
            store.delete_key(key)


def _store_has_gone(fault: str) -> DistError:
    return DistError(f"rank 0 (its store has gone) {fault}")
