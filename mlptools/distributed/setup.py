"""Make and end the default process group, under any launcher."""

import itertools
import os
import socket
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from mlptools.distributed import accelerator, rendezvous
from mlptools.distributed.device_choice import Gpu
from mlptools.distributed.launcher_variables import LIGHTNING
from mlptools.distributed.lightning_guard import guard_lone_group
from mlptools.distributed.meeting import attempt_name, roll_call
from mlptools.distributed.placement import Placement
from mlptools.distributed.ranks import (
    current_placement,
    get_world_size,
    live_distributed,
    placement_as,
    remember_placement,
)
from mlptools.distributed.torch_group import current_device, let_gloo_finish
from mlptools.errors import DistError, import_extra

if TYPE_CHECKING:
    import torch

MEETING_SECONDS = 300.0

_replaced_variables: dict[str, str | None] = {}
_generations = itertools.count()  # a launcher's store outlives a group, and keeps its keys


def setup_dist(
    rank: int | None = None,
    world_size: int | None = None,
    master_port: int | str | None = None,
    use_ddp_launch: bool = False,
    *,
    device: "torch.device | str | None" = None,
    timeout: float | None = None,
) -> "torch.device":
    """Join the job's process group, and return this rank's device. A group that exists is kept.

    Ranks come from the launcher unless `rank` and `world_size` are given; with `use_ddp_launch`, those two and
    `master_port` are ignored. `device` forces "cpu", "cuda", "xpu" or "hpu". `timeout`, in seconds, limits the
    meeting and the collectives. Until `cleanup_dist`, torchrun's variables describe the group.
    """
    distributed = import_extra("torch.distributed", "torch")
    if live_distributed():
        chosen = current_device(device, use_hpu=False)
        if isinstance(chosen, Gpu):
            chosen.bind(current_placement())
        return chosen.torch_device()  # type: ignore[no-any-return]

    named = accelerator.named_device(device)
    remember_placement(None)
    if use_ddp_launch:
        rank = world_size = master_port = None
    placement = _placement(rank, world_size)
    assert placement.world_size
    seconds = timeout or MEETING_SECONDS
    try:
        if placement.world_size == 1:
            store, placement = distributed.HashStore(), placement._replace(local_rank=placement.local_rank or 0)
            _export(rendezvous.loopback_interfaces())
        else:
            meeting, store, placement = _gather(distributed, placement, master_port, seconds)
            _export(meeting.as_variables() | placement.as_torchrun_variables())

        chosen = named or accelerator.best_device()
        chosen.bind(placement, store)
        options: dict[str, Any] = {"timeout": timedelta(seconds=timeout)} if timeout else {}
        if isinstance(chosen, Gpu):
            options["device_id"] = chosen.torch_device()  # or NCCL guesses, and may hang
        # torch does this only for a store of its own. NCCL waits on the store whenever it makes a communicator.
        store.set_timeout(options.get("timeout") or distributed.distributed_c10d._get_default_timeout(chosen.backend))
        distributed.init_process_group(
            chosen.backend, store=store, rank=placement.rank, world_size=placement.world_size, **options
        )
    except BaseException:
        _restore_variables()
        raise
    if placement.world_size == 1:
        guard_lone_group(distributed.group.WORLD)
    if rank is not None and placement.launcher is None and placement.world_size != 1:
        remember_placement(placement)
    return chosen.torch_device()  # type: ignore[no-any-return]


def cleanup_dist() -> None:
    """End the group, if there is one."""
    if distributed := live_distributed():
        let_gloo_finish()
        distributed.destroy_process_group()
    _restore_variables()


def _placement(rank: int | None, world_size: int | None) -> Placement:
    if rank is None and world_size != 1 and not current_placement().rank_is_exact:
        raise DistError("the launcher's variables do not give this process's rank; set RANK, or pass rank=")
    if rank is None and world_size is None:
        return current_placement()._replace(world_size=get_world_size())
    if rank is None and world_size != 1 and world_size != get_world_size():
        raise DistError(f"world_size is {world_size}, but the launcher started {get_world_size()}; pass rank too")
    world_size = get_world_size() if world_size is None else world_size
    rank = (0 if world_size == 1 else current_placement().rank) if rank is None else rank
    if not 0 <= rank < world_size:
        raise DistError(f"rank is {rank}, which does not fit world_size={world_size}")
    return placement_as(rank, world_size)


def _gather(
    distributed: Any, placement: Placement, port: int | str | None, seconds: float
) -> tuple[rendezvous.Meeting, Any, Placement]:
    """Meet the other ranks. Return where, a store for this group alone, and the placement with its local values."""
    generation, deadline = next(_generations), rendezvous.Deadline.after(seconds)
    fault = f"did not join within {seconds:g} s"
    if placement.launcher is LIGHTNING:
        fault += " (Lightning's own launcher starts a node's other ranks only later; with it, remove setup_dist())"

    def attempt() -> tuple[rendezvous.Meeting, Any, Placement]:
        meeting = rendezvous.meet(placement, port, deadline)
        token, here = roll_call(
            distributed.PrefixStore(f"mlptools/{attempt_name()}/{generation}", meeting.store),
            placement.rank,
            placement.world_size or 1,
            socket.gethostname(),
            deadline.left(),
            fault,
        )
        store, placed = distributed.PrefixStore(f"mlptools/{token}", meeting.store), _with_local_values(placement, here)
        if meeting.address == rendezvous.LOCALHOST and placed.local_size == placed.world_size:
            meeting = meeting._replace(address=rendezvous.LOOPBACK)
        return meeting, store, placed

    try:
        return attempt()
    except (DistError, RuntimeError):
        # On a fixed port, this rank may have reached the last group's store just before rank 0 closed it.
        if generation and placement.rank and deadline.left():
            return attempt()
        raise


def _with_local_values(placement: Placement, here: list[int]) -> Placement:
    """Fill in what the launcher left out from the ranks that are on this host."""
    if placement.local_rank is not None and placement.local_size is not None:
        return placement
    local_rank = here.index(placement.rank) if placement.local_rank is None else placement.local_rank
    return placement._replace(local_rank=local_rank, local_size=max(len(here), local_rank + 1))


def _export(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        _replaced_variables.setdefault(name, os.environ.get(name))
        os.environ[name] = value


def _restore_variables() -> None:
    while _replaced_variables:
        name, value = _replaced_variables.popitem()
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
