"""Barriers, and the few small collectives that mlptools needs."""

import atexit
import itertools
import os
import sys
import time
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mlptools import messages
from mlptools.dist.devices import Device, device_in_use, named_device
from mlptools.dist.gpus import Gpu
from mlptools.dist.meeting import meet_in_store
from mlptools.dist.ranks import current_placement, has_other_ranks, live_distributed
from mlptools.errors import DistError
from mlptools.settings import check_mode

if TYPE_CHECKING:
    import torch

_RELEASE_SECONDS = 0.1

_backends: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
_first_pid = os.getpid()
_tensors_sent = itertools.count()
_inherited_groups: weakref.WeakSet[Any] = weakref.WeakSet()


def usable_distributed() -> Any:
    """Like `live_distributed`, but None in a forked child, where a collective would hang or corrupt its parent's."""
    distributed = live_distributed()
    return None if _inherited_groups and distributed and distributed.group.WORLD in _inherited_groups else distributed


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


def barrier(
    device: "torch.device | str | int | None" = None,
    use_hpu: bool = False,
    *,
    group: Any = None,
    timeout: float | None = None,
) -> None:
    """Wait for this rank's queued device work, then for every rank of the group, if there is one.

    With `timeout`, in seconds, which all ranks must then pass, a DistError names the ranks that did not arrive.
    If there are several ranks but no group, `timeout` gives a warning instead, or in strict mode a DistError.
    """
    distributed = usable_distributed()
    if distributed is None:
        if not _inherited_groups:
            (named_device(device, use_hpu) or device_in_use()).synchronize()
        if timeout is not None and has_other_ranks():
            _report_missing_group()
        return
    if group is None:
        group = distributed.group.WORLD
    elif group == distributed.GroupMember.NON_GROUP_MEMBER:
        return
    backend = _backend(distributed, group)
    chosen = named_device(device, use_hpu) or device_in_use(backend)
    chosen.synchronize()  # no backend's barrier promises to
    if timeout is not None:
        meet_in_store(distributed, group, timeout)
    if isinstance(chosen, Gpu) and chosen.index is not None and chosen.backend in backend:
        distributed.barrier(group, device_ids=[chosen.index])
    else:
        distributed.barrier(group)  # torch picks the GPU, just as for the script's own barriers


def _report_missing_group() -> None:
    """Say that ranks were not synchronised. A rank's child inherits its variables, but is no rank and must not fail."""
    loading, multiprocessing = sys.modules.get("torch.utils.data"), sys.modules.get("multiprocessing")
    if os.getpid() != _first_pid or (loading and loading.get_worker_info()):
        return
    problem = "barrier() synchronised nothing: there are several ranks but no process group; call setup_dist() first"
    may_be_child = multiprocessing and multiprocessing.parent_process()  # or a rank from torch.multiprocessing.spawn
    if check_mode() == "strict" and not may_be_child:
        raise DistError(problem)
    messages.warn_once(problem)


def current_device(device: Any, use_hpu: bool) -> Device:
    distributed = usable_distributed()
    return named_device(device, use_hpu) or device_in_use(
        _backend(distributed, distributed.group.WORLD) if distributed else ""
    )


def from_rank_0(numbers: Sequence[int], device: Device) -> list[int]:
    """Broadcast as int32, the one integer type that every backend copies exactly."""
    tensor = _tensor(numbers, "int32", device)
    usable_distributed().broadcast(tensor, src=0)
    return [int(number) for number in tensor.tolist()]


def largest(number: int, device: Device) -> int:
    """Exact up to 2**24: HCCL reduces in float32."""
    distributed, tensor = usable_distributed(), _tensor([number], "float32", device)
    distributed.all_reduce(tensor, op=distributed.ReduceOp.MAX)
    return int(tensor.item())


def _tensor(numbers: Sequence[int], dtype: str, device: Device) -> Any:
    import torch

    return torch.tensor(numbers, dtype=getattr(torch, dtype)).to(_collective_device(device))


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
