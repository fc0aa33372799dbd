"""What mlptools needs from a job's ranks together, whichever framework joins them."""

import abc
import contextlib
import functools
import os
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mlptools.distributed.accelerator import Accelerator
from mlptools.distributed.devices import backends_accelerator, touched_accelerator
from mlptools.distributed.placement import Placement, placement_as
from mlptools.distributed.waiting import LongWaits

Value = TypeVar("Value")

NUMBER_BYTES = 32  # enough for the text of any float, or of 2**64


def draw_seed() -> int:
    """Return a new seed from the system. It has 31 bits, which numpy.random.seed and Gaudi both take unchanged."""
    return random.SystemRandom().getrandbits(31)


class Group(abc.ABC):
    """A job's ranks. All must call `barrier`, `gather` and `new_seed`, in one order. A `device` of None is in use."""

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

    @abc.abstractmethod
    def barrier(self, device: Accelerator | None = None, timeout: float | None = None) -> None:
        """Wait for this rank's queued work, then for all ranks. After `timeout` seconds, raise a DistError."""

    @abc.abstractmethod
    def gather(self, value: Value, device: Accelerator | None = None, size: int = NUMBER_BYTES) -> list[Value]:
        """Return every rank's value, exactly. Its JSON text must fit in `size` bytes, which all ranks give alike."""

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

    def new_seed(self) -> int:
        """Return a new seed that the ranks share."""
        return self.from_rank_0(draw_seed())

    def from_rank_0(self, value: Value, size: int = NUMBER_BYTES) -> Value:
        """Return rank 0's value. Every rank must make the call."""
        return self.gather(value, size=size)[0]

    def first_and_least(self, value: Any, numbers: list[float], size: int) -> tuple[int, Any, list[float]]:
        """Return the lowest rank whose value is not None, that value, and the least of each number over the ranks.

        Every rank must make the call. `size` is as for `gather`, and the numbers may be rounded to float32.
        """
        values, columns = zip(*self.gather([value, numbers], size=size + NUMBER_BYTES * len(numbers)), strict=True)
        rank = next((rank for rank, each in enumerate(values) if each is not None), 0)
        return rank, values[rank], list(map(min, zip(*columns, strict=True)))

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
