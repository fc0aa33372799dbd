"""Tell the other ranks rank 0's decision through the group's store, where a collective would be one too many."""

import collections
from typing import Any

from mlptools.distributed.group import collectives
from mlptools.distributed.meeting import attempt_name

_LONGEST_WAIT_SECONDS = 4 * 3600  # the most that the rules allow for initialisation

_decisions: collections.Counter[str] = collections.Counter()


def logger_store(distributed: Any) -> Any:
    """Return the logger's own part of the default group's store, which torchrun keeps between its attempts."""
    return distributed.PrefixStore(_prefix(), distributed.distributed_c10d._get_default_store())


def _prefix() -> str:
    return f"mlptools-logger/{attempt_name()}"


def decision_of_rank_0(decision: bool, topic: str = "check") -> bool:
    """Return rank 0's next `decision` on a topic. Rank 0 waits for nobody, so ranks that do not ask are not missed."""
    ranks = collectives()
    if ranks is None:
        return decision
    _decisions[topic] += 1
    key = f"{_prefix()}/{topic}/{_decisions[topic]}"
    if ranks.rank == 0:
        ranks.post(key, "yes" if decision else "no")
        return decision
    try:
        return ranks.read(key, _LONGEST_WAIT_SECONDS) == "yes"
    except RuntimeError:
        return True  # rank 0 has stopped, and its store with it
