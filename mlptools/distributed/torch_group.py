"""The ranks of torch.distributed's default group."""

import collections
import functools
import hashlib
import json
import socket
import sys
import time
from datetime import timedelta
from typing import Any, Literal

from mlptools import messages
from mlptools.distributed import waiting
from mlptools.distributed.accelerator import Accelerator
from mlptools.distributed.devices import backends_accelerator, touched_accelerator
from mlptools.distributed.group import DID_NOT_MEET, NUMBER_BYTES, Group, Value
from mlptools.distributed.launcher_variables import attempt_name
from mlptools.errors import DistError

_RELEASE_SECONDS = 0.1
_CONNECTING = timedelta(seconds=10)


def live_distributed() -> Any:
    """Return torch.distributed if it has a group, else None. A process that has not imported torch has none."""
    distributed = sys.modules.get("torch.distributed")
    try:
        return distributed if distributed and distributed.is_initialized() else None
    except AttributeError:  # still being imported, or built without support
        return None


class TorchGroup(Group):
    """The `Group` of torch's default group. It holds neither that nor its store, which would keep their ports open."""

    def __init__(self, distributed: Any) -> None:
        super().__init__()
        self._distributed = distributed
        self.device: Any = None  # the torch.device that setup_dist gave this rank
        self._meetings: collections.Counter[str] = collections.Counter()
        self._notes: dict[int, str] | None = None

    @functools.cached_property
    def rank(self) -> int:
        return int(self._distributed.get_rank())

    @functools.cached_property
    def size(self) -> int:
        return int(self._distributed.get_world_size())

    @functools.cached_property
    def backends(self) -> dict[str, str]:
        return self._backends_of(None)

    @property
    def is_alone(self) -> bool:
        return self.size == 1 or self._is_fake

    def is_member(self, subgroup: Any) -> bool:
        """Tell whether this rank is in one of torch's groups."""
        return bool(subgroup != self._distributed.GroupMember.NON_GROUP_MEMBER)

    def members(self, subgroup: Any) -> list[int]:
        """Return the ranks of one of torch's groups that this rank is in."""
        return sorted(self._distributed.get_process_group_ranks(subgroup))

    def barrier(self, device: Accelerator | None = None, timeout: float | None = None, subgroup: Any = None) -> None:
        backends = self.backends if subgroup is None else self._backends_of(subgroup)
        own = backends_accelerator(backends)
        device = device or own or touched_accelerator()
        if timeout is not None:
            # Before the wait for the device, whose queued collectives may be waiting for an absent rank.
            device.flush()
            self._meet(subgroup, timeout)
        device.synchronize()  # no backend's barrier promises to
        if own and not own.has_barrier:
            self._summed(sys.modules["torch"].ones(1), own.torch_device(), subgroup)
        else:
            self._distributed.barrier(subgroup, **self._barrier_options(device, backends))

    def reduce(self, numbers: Any, operation: Literal["min", "sum"], device: Accelerator | None = None) -> Any:
        tensor = sys.modules["torch"].from_numpy(numbers).float().to(self._place_for_tensor(device))
        self._distributed.all_reduce(tensor, getattr(self._distributed.ReduceOp, operation.upper()))
        return tensor.cpu().numpy()

    def gather(self, value: Value, size: int = NUMBER_BYTES) -> list[Value]:
        # Each rank fills its row with the bytes of its value's text, and the rows are added up. That takes one
        # small tensor, and is exact even where a backend reduces in float32, as Gaudi's does.
        torch, text = sys.modules["torch"], json.dumps(value).encode().ljust(size)
        rows = torch.zeros(self.size, size, dtype=torch.float32, device="cpu")
        rows[slice(None) if self._is_fake else self.rank] = torch.tensor(list(text), device="cpu")
        rows = rows.tolist() if self._is_fake else self._summed(rows, self._place_for_tensor(None))
        try:
            return [json.loads(bytes(map(int, row))) for row in rows]
        except ValueError:
            raise DistError(DID_NOT_MEET) from None

    def store_for_long_waits(self) -> Any:
        store = self._innermost_store()
        if isinstance(store, self._distributed.TCPStore):  # whose connection serves one call at a time
            store = self._distributed.TCPStore(store.host, store.port, timeout=_CONNECTING, wait_for_workers=False)
        elif not self._has_store:
            return None
        return self._prefixed(store)

    def publish_host(self) -> None:
        """Let the other ranks name this one's host when they wait long for it."""
        waiting.publish_host(self._prefixed(self._innermost_store()), self.rank, socket.gethostname())

    def bound_index(self, accelerator: Accelerator) -> int | None:
        """Return the index of the device that the group was made for, if it is of that kind."""
        device = self._distributed.group.WORLD.bound_device_id or self.device
        return device.index if device is not None and device.type == accelerator.type else None

    def let_gloo_finish(self) -> None:
        """Give gloo's thread the GIL, which it needs to free the last tensor.

        Otherwise it aborts the process if Python is gone (pytorch#190489), and under torch 2.6 hangs the group's end.
        """
        time.sleep(_RELEASE_SECONDS)

    def _backends_of(self, subgroup: Any) -> dict[str, str]:
        return dict(pair.split(":") for pair in self._distributed.get_backend_config(subgroup).split(","))

    def _default_store(self) -> Any:
        return self._distributed.distributed_c10d._get_default_store()

    def _innermost_store(self) -> Any:
        store = self._default_store()
        while isinstance(store, self._distributed.PrefixStore):
            store = store.underlying_store
        return store

    def _prefixed(self, store: Any) -> Any:
        return self._distributed.PrefixStore(f"mlptools/{attempt_name()}", store)

    @property
    def _is_fake(self) -> bool:
        """Whether this process only rehearses a job, whose other ranks are then taken to be like it."""
        return "fake" in self.backends.values()

    @functools.cached_property
    def _has_store(self) -> bool:
        """Whether other ranks can be reached through the store. MPI's and some of XLA's are placeholders."""
        try:
            self._default_store().check(["mlptools"])
        except RuntimeError as error:
            return isinstance(error, self._distributed.DistError)  # it is real, but has gone
        return not self._is_fake

    def _meet(self, subgroup: Any, timeout: float) -> None:
        """Wait for the ranks in the store, or raise a DistError that names the absent."""
        if not self._has_store:
            messages.warn_once("barrier() cannot keep its timeout, as this backend has no store")
            return
        from mlptools.distributed import meeting

        ranks = range(self.size) if subgroup is None else self.members(subgroup)
        # A group goes by its members: its name may be another group's too, or differ between its ranks.
        name = hashlib.sha256(repr(ranks).encode()).hexdigest()[:16]
        self._meetings[name] += 1
        fault = f"did not reach the barrier within {timeout:g} s"
        store = self._prefixed(self._default_store())
        meeting.meet(store, f"barrier/{name}/{self._meetings[name]}", self.rank, ranks, timeout, fault)

    def _barrier_options(self, device: Accelerator, backends: dict[str, str]) -> dict[str, Any]:
        """Name the GPU only where it is known and torch does not know it. Else torch picks it, as for the script."""
        if backends.get(device.type) in (None, backends.get("cpu")) or not device.has_indices:
            return {}
        index = device.index
        if index is None and not self._distributed.group.WORLD.bound_device_id:
            index = self.bound_index(device)
        return {} if index is None else {"device_ids": [index]}

    def _place_for_tensor(self, named: Accelerator | None) -> Any:
        """Return a torch.device whose tensors the group takes. The current device stays as it is."""
        if "cpu" in self.backends:
            return "cpu"
        device = named if named and named.type in self.backends else self.accelerator()
        if (index := self.bound_index(device)) is not None or not device.has_indices:
            return device.torch_device(index)
        from mlptools.distributed import device_choice, meeting  # only a script's own group leaves the GPU unknown

        if self._notes is None and self._has_store:
            store, note = self._prefixed(self._default_store()), device_choice.note_for_neighbours(device)
            seconds, fault = self._default_store().timeout.total_seconds(), "did not reach the collective"
            _, self._notes = meeting.roll_call(store, self.rank, self.size, socket.gethostname(), seconds, fault, note)
        placement = self.placement()
        if (index := device_choice.chosen_index(device, placement, self._notes)) is None:
            index = device_choice.local_index(device, placement) % device.module.device_count()
        return device.torch_device(index)

    def _summed(self, tensor: Any, place: Any, subgroup: Any = None) -> Any:
        tensor = tensor.to(place)
        self._distributed.all_reduce(tensor, group=subgroup)
        return tensor.tolist()
