"""Tell the other ranks rank 0's yes or no through the group's store, so that rank 0 waits for none of them."""

from datetime import timedelta
from typing import TYPE_CHECKING

from mlptools.errors import DistError

if TYPE_CHECKING:
    from mlptools.distributed.group import Group

_LONGEST_WAIT = timedelta(hours=4)  # rank 0 may set itself up for longer than a collective may take


class Answers:
    """One rank's place in the series of rank 0's answers."""

    def __init__(self, group: "Group") -> None:
        self._group = group
        self._count = 0

    def of_rank_0(self, answer: bool) -> bool:
        """Return rank 0's next answer. Where there is a store, ranks that do not ask are not missed."""
        if (store := self._group.store()) is None:
            return self._group.from_rank_0(answer)
        self._count += 1
        key = f"answers/{self._count}"
        if self._group.rank == 0:
            store.set(key, str(answer))
            return answer
        self._group.accelerator().flush()  # rank 0 may need this rank's part of a collective in order to answer
        try:
            store.wait([key], _LONGEST_WAIT)
            return bool(store.get(key) == b"True")
        except RuntimeError as error:
            raise DistError("rank 0 did not answer: it has stopped, or its store has gone") from error
