"""The ranks of a torch.distributed process group."""

import atexit
import itertools
import os
import time
import weakref
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from mlptools.distributed.accelerator import Device, device_in_use, named_device
from mlptools.distributed.device_choice import Gpu
from mlptools.distributed.meeting import meet_in_store
from mlptools.distributed.ranks import current_placement, live_distributed

_RELEASE_SECONDS = 0.1

_backends: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
_tensors_sent = itertools.count()
_inherited_groups: weakref.WeakSet[Any] = weakref.WeakSet()


class TorchGroup:
    """The `Collectives` of torch's default group. Only `barrier` is for other groups too."""

    def __init__(self, distributed: Any, group: Any) -> None:
        self._distributed = distributed
        self._group = group

    @property
    def rank(self) -> int:
        return int(self._distributed.get_rank())

    @property
    def size(self) -> int:
        return int(self._distributed.get_world_size())

    def barrier(self, device: Device | None = None, timeout: float | None = None) -> None:
        distributed, group = self._distributed, self._group
        if group == distributed.GroupMember.NON_GROUP_MEMBER:
            return
        backend = _backend(distributed, group)
        chosen = device or device_in_use(backend)
        chosen.synchronize()  # no backend's barrier promises to
        if timeout is not None:
            meet_in_store(distributed, group, timeout)
        if isinstance(chosen, Gpu) and chosen.index is not None and chosen.backend in backend:
            distributed.barrier(group, device_ids=[chosen.index])
        else:
            distributed.barrier(group)  # torch picks the GPU, just as for the script's own barriers

    def broadcast(self, numbers: Sequence[int], device: Device | None = None) -> list[int]:
        tensor = _tensor(numbers, "int32", device)  # the one integer type that every backend copies exactly
        self._distributed.broadcast(tensor, src=0)
        return [int(number) for number in tensor.tolist()]

    def largest(self, number: int, device: Device | None = None) -> int:
        tensor = _tensor([number], "float32", device)  # HCCL reduces in float32
        self._distributed.all_reduce(tensor, op=self._distributed.ReduceOp.MAX)
        return int(tensor.item())

    def post(self, key: str, text: str) -> None:
        self._distributed.distributed_c10d._get_default_store().set(key, text)

    def read(self, key: str, seconds: float) -> str:
        store = self._distributed.distributed_c10d._get_default_store()
        store.wait([key], timedelta(seconds=seconds))
        return str(store.get(key).decode())


def usable_distributed() -> Any:
    """Return `live_distributed()`, or None in a forked child, whose collectives would corrupt its parent's."""
    distributed = live_distributed()
    return None if _inherited_groups and distributed and distributed.group.WORLD in _inherited_groups else distributed


def has_inherited_group() -> bool:
    """Tell whether this process was forked from a rank, whose devices it must leave alone."""
    return bool(_inherited_groups)


@atexit.register
def let_gloo_finish() -> None:
    """Give gloo's thread the GIL, which it needs to free the last tensor.

    Otherwise it aborts the process if Python is gone (pytorch#190489), and under torch 2.6 hangs the group's end.
    """
    if usable_distributed():
        time.sleep(_RELEASE_SECONDS)


def _note_fork() -> None:
    if distributed := live_distributed():
        _inherited_groups.add(distributed.group.WORLD)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def current_device(device: Any, use_hpu: bool) -> Device:
    """Return the device that is named, else the one that the group's backend or this process uses."""
    distributed = usable_distributed()
    return named_device(device, use_hpu) or device_in_use(
        _backend(distributed, distributed.group.WORLD) if distributed else ""
    )


def _tensor(numbers: Sequence[int], dtype: str, device: Device | None) -> Any:
    import torch

    carrier = _collective_device(device or current_device(None, False))
    return torch.tensor(numbers, dtype=getattr(torch, dtype)).to(carrier)


def _collective_device(device: Device) -> Any:
    """Return a torch.device whose tensors the default group takes. Every rank must make this call."""
    distributed = usable_distributed()
    backend = _backend(distributed, distributed.group.WORLD)
    carrier = device if device.backend in backend else device_in_use(backend)
    if "gloo" in backend or carrier.backend not in backend:
        return "cpu"
    if not isinstance(carrier, Gpu):
        return carrier.torch_device()
    # After a restart, torchrun's store may hold this call's answer already. It is the same script's, so it serves.
    prefix = f"mlptools-tensor/{next(_tensors_sent)}"
    store = distributed.PrefixStore(prefix, distributed.distributed_c10d._get_default_store())
    return carrier.for_collective(current_placement(), store)


def _backend(distributed: Any, group: Any) -> str:
    if group not in _backends:
        name = str(distributed.get_backend(group))
        _backends[group] = str(distributed.get_backend_config(group)) if name == "undefined" else name
    return _backends[group]
