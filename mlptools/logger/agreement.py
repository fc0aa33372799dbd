"""Tell the other ranks rank 0's decision through the group's store, where a collective would be one too many."""

import collections
from datetime import timedelta
from typing import Any

from mlptools.dist.meeting import attempt_name
from mlptools.dist.sync import usable_distributed

_LONGEST_WAIT = timedelta(hours=4)  # the most that the rules allow for initialisation

_decisions: collections.Counter[str] = collections.Counter()


def logger_store(distributed: Any) -> Any:
    """Return the logger's own part of the default group's store, which torchrun keeps between its attempts."""
    prefix = f"mlptools-logger/{attempt_name()}"
    return distributed.PrefixStore(prefix, distributed.distributed_c10d._get_default_store())


def decision_of_rank_0(decision: bool, topic: str = "check") -> bool:
    """Return rank 0's next `decision` on a topic. Rank 0 waits for nobody, so ranks that do not ask are not missed."""
    distributed = usable_distributed()
    if distributed is None:
        return decision
    _decisions[topic] += 1
    store, key = logger_store(distributed), f"{topic}/{_decisions[topic]}"
    if distributed.get_rank() == 0:
        store.set(key, "yes" if decision else "no")
        return decision
    try:
        store.wait([key], _LONGEST_WAIT)
        return bool(store.get(key) == b"yes")
    except RuntimeError:
        return True  # rank 0 has stopped, and its store with it
