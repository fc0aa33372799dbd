"""Tell the other ranks rank 0's yes or no through the group's store, so that rank 0 waits for none of them."""

import collections
import contextlib
import json
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from mlptools import messages
from mlptools.distributed.meeting import peek
from mlptools.errors import DistError

if TYPE_CHECKING:
    from mlptools.distributed.group import Group

_LONGEST_WAIT = timedelta(hours=4)  # rank 0 may evaluate alone, for longer than a collective may take
_LEFT = "left"


class Answers:
    """One rank's place in the series of rank 0's answers on each topic."""

    def __init__(self, group: "Group") -> None:
        self._group = group
        self._counts: collections.Counter[str] = collections.Counter()

    def of_rank_0(self, topic: str, answer: bool, samples: int | None = None) -> bool:
        """Return rank 0's next answer on a topic. Where there is a store, ranks that do not ask are not missed.

        `samples` is how far this rank has trained, by which rank 1 notices an answer to another question than its own.
        """
        if (store := self._group.store()) is None:
            return self._group.from_rank_0(answer)
        key = self._next_key(topic)
        if self._group.rank == 0:
            store.set(key, json.dumps([answer, samples]))
            return answer
        self._group.accelerator().flush()  # rank 0 may need this rank's part of a collective in order to answer
        try:
            store.wait([key], _LONGEST_WAIT)
            theirs = store.get(key).decode()
        except RuntimeError as error:
            raise DistError("rank 0 did not answer: it has stopped, or its store has gone") from error
        if theirs == _LEFT:
            raise DistError("rank 0 has left the run without an answer; its own output says why")
        answer, their_samples = json.loads(theirs)
        if self._group.rank == 1 and None not in (samples, their_samples) and samples != their_samples:
            messages.warn_once(
                "run.accuracy() gave rank 1 an answer for another samples_count than its own; "
                "every rank must make the same calls of accuracy() and advance()"
            )
        return bool(answer)

    def end(self, topic: str, seconds: float) -> None:
        """Leave a topic. Rank 0 stays up to `seconds` for the others to leave it, as the store may end with it."""
        if self._group.size == 1 or (store := self._group.store()) is None:
            return
        leavers, deadline = f"leavers/{topic}", time.monotonic() + seconds
        with contextlib.suppress(RuntimeError):
            if self._group.rank != 0:
                store.append(leavers, ".")
                return
            store.set(self._next_key(topic), _LEFT)
            while time.monotonic() < deadline and len(peek(store, leavers)) < self._group.size - 1:
                time.sleep(0.05)

    def _next_key(self, topic: str) -> str:
        self._counts[topic] += 1
        return f"answers/{topic}/{self._counts[topic]}"
