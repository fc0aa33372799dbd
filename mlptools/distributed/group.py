"""What mlptools needs from a job's ranks together, whichever framework joins them."""

from collections.abc import Sequence
from typing import Protocol

from mlptools.distributed.accelerator import Device
from mlptools.distributed.jax_group import live_jax
from mlptools.distributed.ranks import live_distributed
from mlptools.distributed.torch_group import TorchGroup, usable_distributed


class Collectives(Protocol):
    """A group of ranks. Every rank must make each call but `post` and `read`. A `device` of None is the one in use."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def barrier(self, device: Device | None = None, timeout: float | None = None) -> None:
        """Wait for this rank's queued work, then for all ranks. After `timeout` seconds, raise a DistError."""

    def broadcast(self, numbers: Sequence[int], device: Device | None = None) -> list[int]:
        """Return rank 0's numbers, each of which fits in 31 bits."""

    def largest(self, number: int, device: Device | None = None) -> int:
        """Return the largest of the ranks' numbers, each from 0 to 2**24."""

    def post(self, key: str, text: str) -> None:
        """Leave text for other ranks under a new key, without waiting for them."""

    def read(self, key: str, seconds: float) -> str:
        """Return the text that is posted under `key`, or raise a RuntimeError if it does not come in time."""


def collectives() -> Collectives | None:
    """Return torch's default group, else JAX's processes. A forked child has neither, as it is no rank."""
    if live_distributed():
        distributed = usable_distributed()
        return TorchGroup(distributed, distributed.group.WORLD) if distributed else None
    jax = live_jax()
    return None if jax is None or jax.is_inherited else jax
