"""The processes of `jax.distributed`, reached through its coordination service.

`jax.process_index` and `multihost_utils` would initialise JAX's backend, and the latter would compile on the clock.
"""

import contextlib
import itertools
import json
import re
import sys
from typing import Any, Literal

from mlptools.distributed.accelerator import Accelerator
from mlptools.distributed.group import NUMBER_BYTES, Group, Value
from mlptools.errors import DistError
from mlptools.text import listing

_CHILDREN = 8  # of a rank in the tree along which arrays are reduced
_NO_LIMIT_SECONDS = 7 * 24 * 3600  # the service wants a limit; it ends the job by itself when a process dies


class JaxGroup(Group):
    """The `Group` of JAX's processes."""

    rank = size = 0

    def __init__(self, state: Any) -> None:
        super().__init__()
        self.rank, self.size = state.process_id, state.num_processes
        self._state = state  # and not its client, whose connection would then outlive jax.distributed.shutdown
        self._store = _JaxStore(state)
        self._names = (f"collective-{number}" for number in itertools.count())

    def barrier(self, device: Accelerator | None = None, timeout: float | None = None) -> None:
        _wait_for_arrays()
        try:
            self._meet(next(self._names), timeout)
        except RuntimeError as error:
            if timeout is None or "DEADLINE_EXCEEDED" not in str(error):
                raise
            absent = re.findall(r"(?m)\d+$", str(error).partition("timed out task names")[2])
            who = listing([f"rank {rank}" for rank in sorted(map(int, absent))], most=16) or "some ranks"
            raise DistError(f"{who} did not reach the barrier within {timeout:g} s") from None

    def reduce(self, numbers: Any, operation: Literal["min", "sum"], device: Accelerator | None = None) -> Any:
        import numpy

        client, name, limit = self._state.client, f"mlptools/{next(self._names)}", 1000 * _NO_LIMIT_SECONDS

        def array_of(rank: int) -> Any:
            return numpy.frombuffer(client.blocking_key_value_get_bytes(f"{name}/{rank}", limit), numpy.float64)

        combine, first_child = numpy.minimum if operation == "min" else numpy.add, _CHILDREN * self.rank + 1
        for child in range(self.size)[first_child : first_child + _CHILDREN]:
            numbers = combine(numbers, array_of(child))
        client.key_value_set_bytes(f"{name}/{self.rank}", numbers.astype(numpy.float64).tobytes())
        return array_of(0)

    def gather(self, value: Value, size: int = NUMBER_BYTES) -> list[Value]:
        name = next(self._names)
        self._store.append(name, f"{json.dumps(value)}\n")
        self._meet(name, None)
        return [json.loads(line) for line in self._store.get(name).splitlines()]

    def store_for_long_waits(self) -> Any:
        return self._store

    def _meet(self, name: str, seconds: float | None) -> None:
        limit = _NO_LIMIT_SECONDS if seconds is None else seconds
        self._state.client.wait_at_barrier(f"mlptools/{name}", max(1, round(1000 * limit)))


class _JaxStore:
    """JAX's service with the methods of torch's stores. Each key is a folder, which can be read without waiting."""

    def __init__(self, state: Any) -> None:
        self._state = state
        self._parts = itertools.count()

    def append(self, key: str, text: str) -> None:
        self._state.client.key_value_set(f"mlptools/{key}/{self._state.process_id:9}{next(self._parts):12}", text)

    def get(self, key: str) -> bytes:
        return "".join(text for _, text in sorted(self._state.client.key_value_dir_get(f"mlptools/{key}"))).encode()

    def check(self, keys: list[str]) -> bool:
        return all(map(self.get, keys))

    def compare_set(self, key: str, expected: str, text: str) -> bytes:
        """Set a key that is empty, or empty one that holds `expected`, and return its text."""
        if text and not expected:
            with contextlib.suppress(RuntimeError):  # it is not empty
                self._state.client.key_value_set(f"mlptools/{key}/whole", text)
        elif expected and self.get(key) == expected.encode():
            self._state.client.key_value_delete(f"mlptools/{key}")
        return self.get(key)


def _wait_for_arrays() -> None:
    """Wait for this process's queued work. JAX can wait only for arrays, and has none before its backend is up."""
    if sys.modules["jax._src.xla_bridge"].backends_are_initialized():
        for array in sys.modules["jax"].live_arrays():
            with contextlib.suppress(RuntimeError):  # donated meanwhile, or failed, which the script hears of itself
                array.block_until_ready()
