"""Ranks meet in torch's key-value store, which lets them name those that did not come."""

import itertools
import time
import weakref
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from mlptools.errors import DistError

_LINGER_SECONDS = 0.5

_timed_barriers: weakref.WeakKeyDictionary[Any, Iterator[int]] = weakref.WeakKeyDictionary()


def meet_in_store(distributed: Any, group: Any, timeout: float) -> None:
    """Only gloo can name absent ranks itself, but every backend has a store."""
    from mlptools.dist.group import absent_ranks

    ranks, rank = distributed.get_process_group_ranks(group), distributed.get_rank()
    number = next(_timed_barriers.setdefault(group, itertools.count()))
    store = distributed.PrefixStore(
        f"mlptools-barrier/{group.group_name}/{number}", distributed.distributed_c10d._get_default_store()
    )
    keys = {each: f"rank/{each}" for each in ranks}
    try:
        store.set(keys[rank], "")
        if store.add("arrived", 1) == len(ranks):
            store.compare_set("absent", "", "nobody")
        try:
            store.wait(["absent"], timedelta(seconds=max(timeout, 0.001)))
        except RuntimeError:
            # The first to give up tells the rest, so that they all name the same ranks.
            store.compare_set("absent", "", absent_ranks(store, keys))
        absent = store.get("absent").decode()
    except RuntimeError:
        absent = "rank 0 (its store has gone)"
    if absent != "nobody":
        if rank == 0:
            time.sleep(_LINGER_SECONDS)  # the store may end with this process, before the others have read it
        raise DistError(f"{absent} did not reach the barrier within {timeout:g} s")
