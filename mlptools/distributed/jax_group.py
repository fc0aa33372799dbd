"""The processes of `jax.distributed`, reached through its coordination service.

`jax.process_index` and `multihost_utils` would initialise JAX's backend, and the latter would compile on the clock.
"""

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from mlptools.errors import DistError
from mlptools.text import listing

_NO_LIMIT_SECONDS = 7 * 24 * 3600  # the service wants a limit; it ends the job by itself when a process dies

_latest: "JaxGroup | None" = None


class JaxGroup:
    """The `Collectives` of JAX's processes. Each call takes a new name, so all must make the same calls in order."""

    def __init__(self, state: Any) -> None:
        self.rank: int = state.process_id
        self.size: int = state.num_processes
        self.is_inherited = False  # by a forked child, which lacks the client's threads
        self._state = state  # and not its client, whose connection would then outlive jax.distributed.shutdown
        self._names = (f"mlptools/{number}" for number in itertools.count())

    def barrier(self, device: Any = None, timeout: float | None = None) -> None:
        _wait_for_arrays()
        try:
            self._state.client.wait_at_barrier(next(self._names), _milliseconds(timeout))
        except RuntimeError as error:
            if timeout is None or "DEADLINE_EXCEEDED" not in str(error):
                raise
            absent = re.findall(r"(?m)\d+$", str(error).partition("timed out task names")[2])
            who = listing([f"rank {rank}" for rank in sorted(map(int, absent))], most=16) or "some ranks"
            raise DistError(f"{who} did not reach the barrier within {timeout:g} s") from None

    def broadcast(self, numbers: Sequence[int], device: Any = None) -> list[int]:
        name = next(self._names)
        if self.rank == 0:
            self.post(name, " ".join(map(str, numbers)))
        return [int(word) for word in self.read(name, _NO_LIMIT_SECONDS).split()]

    def largest(self, number: int, device: Any = None) -> int:
        name, client = next(self._names), self._state.client
        if number:  # most often none is, so the service's work stays linear in the number of ranks
            self.post(f"{name}/{self.rank}", str(number))
        client.wait_at_barrier(name, _milliseconds(None))
        return max((int(text) for _, text in client.key_value_dir_get(name)), default=0)

    def post(self, key: str, text: str) -> None:
        self._state.client.key_value_set(key, text)

    def read(self, key: str, seconds: float) -> str:
        return str(self._state.client.blocking_key_value_get(key, _milliseconds(seconds)))


def live_jax() -> JaxGroup | None:
    """Return JAX's processes between `jax.distributed.initialize` and `shutdown`, else None. It imports nothing."""
    global _latest
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if state is None or state.client is None:
        return None
    if _latest is None or (_latest.rank, _latest.size) != (state.process_id, state.num_processes):
        _latest = JaxGroup(state)
    return _latest


def latest_jax() -> JaxGroup | None:
    """Return JAX's processes even after their shutdown, when no variable would tell that this one is not rank 0."""
    return live_jax() or _latest


def _wait_for_arrays() -> None:
    """Wait for this process's queued work. JAX can wait only for arrays, and has none before its backend is up."""
    if sys.modules["jax._src.xla_bridge"].backends_are_initialized():
        for array in sys.modules["jax"].live_arrays():
            with contextlib.suppress(RuntimeError):  # donated meanwhile, or failed, which the script hears of itself
                array.block_until_ready()


def _milliseconds(seconds: float | None) -> int:
    return max(1, round(1000 * (_NO_LIMIT_SECONDS if seconds is None else seconds)))


def _note_fork() -> None:
    if group := live_jax():
        group.is_inherited = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
