"""What mlptools needs from a job's ranks together, whichever framework joins them."""

import abc
import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from mlptools.distributed.accelerator import Accelerator
from mlptools.distributed.devices import backends_accelerator, touched_accelerator
from mlptools.distributed.placement import Placement, placement_as
from mlptools.distributed.waiting import LongWaits

Value = TypeVar("Value")

NUMBER_BYTES = 32  # enough for the text of any float, or of 2**64
DID_NOT_MEET = "the ranks did not meet in one collective; each must make the same calls"


class Group(abc.ABC):
    """A job's ranks. All must call `barrier`, `reduce` and `gather` in one order.

    With `device=None`, the rank's current device is used.
    """

    is_joined = True  # the ranks can reach each other

    def __init__(self) -> None:
        self.pid = os.getpid()

    @property
    @abc.abstractmethod
    def rank(self) -> int:
        """The rank that decides who logs. It never raises."""

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """The number of ranks that can reach each other."""

    @property
    def is_alone(self) -> bool:
        """Whether a collective would bring this process nothing from any other."""
        return self.size == 1

    @abc.abstractmethod
    def barrier(self, device: Accelerator | None = None, timeout: float | None = None) -> None:
        """Wait for this rank's queued work, then for all ranks. After `timeout` seconds, raise a DistError."""

    @abc.abstractmethod
    def reduce(self, numbers: Any, operation: Literal["min", "sum"], device: Accelerator | None = None) -> Any:
        """Return the least or the sum of the ranks' numpy arrays, element by element, to the precision of float32."""

    @abc.abstractmethod
    def gather(self, value: Value, size: int = NUMBER_BYTES) -> list[Value]:
        """Return every rank's value, exactly. Its JSON text must fit in `size` bytes, which all ranks give alike.

        Each rank's work grows with their number, so it is not for use on the clock.
        """

    def store_for_long_waits(self) -> Any:
        """Return a key-value store that a thread can use while the main one waits, or None if the backend has none."""
        return None

    @property
    def backends(self) -> dict[str, str]:
        """The backend of torch.distributed for each type of device."""
        return {}

    def accelerator(self) -> Accelerator:
        """Return the device that the group has a backend of its own for, else the one that this process has touched."""
        return backends_accelerator(self.backends) or touched_accelerator()

    def exact_rank(self) -> int:
        """Return the rank, or raise a DistError where `rank` would pass over a malformed variable."""
        return self.rank

    def placement(self) -> Placement:
        return placement_as(self.rank, self.size)

    def has_other_ranks(self) -> bool:
        """Tell whether the job is known to have more than this process. It never raises."""
        return self.size > 1

    def waiting_in(
        self, call: str, awaited: Callable[[], Sequence[int]] | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Name the ranks that have not arrived if the code inside waits long.

        `call` is what the user called. `awaited` returns the ranks that must arrive, unless all must.
        """
        if self.size == 1:
            return contextlib.nullcontext()
        return self._long_waits.timing(call, awaited or (lambda: range(self.size)))

    @functools.cached_property
    def _long_waits(self) -> LongWaits:
        return LongWaits(self.rank, self.store_for_long_waits)
