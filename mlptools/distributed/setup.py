"""Make and end the default process group, under any launcher."""

import contextlib
import itertools
import os
import socket
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from mlptools import environment, messages
from mlptools.distributed import device_choice, rendezvous
from mlptools.distributed.accelerator import Accelerator
from mlptools.distributed.devices import best_accelerator, named_accelerator
from mlptools.distributed.launcher_variables import LIGHTNING, attempt_name
from mlptools.distributed.master_address import LOCALHOST, LOOPBACK
from mlptools.distributed.meeting import meet, roll_call
from mlptools.distributed.placement import Placement, placement_as
from mlptools.distributed.ranks import current_group, get_world_size, remember, solo
from mlptools.distributed.torch_group import TorchGroup, live_distributed
from mlptools.errors import DistError, import_extra

if TYPE_CHECKING:
    import torch

MEETING_SECONDS = 300.0
LONE_GROUP_UNDER_LIGHTNING = (
    "Lightning is starting ranks of its own, but setup_dist() has already made a group of one rank, in which "
    "each would train alone. Remove setup_dist(), as Lightning makes the group itself, or start all ranks "
    "with torchrun, srun or `mlptools launch`"
)

_undo = contextlib.ExitStack()  # of what setup_dist has done beside making the group
_generations = itertools.count()  # a launcher's store outlives a group, and keeps its keys


def setup_dist(
    rank: int | None = None,
    world_size: int | None = None,
    master_port: int | str | None = None,
    use_ddp_launch: bool = False,
    *,
    device: "torch.device | str | None" = None,
    timeout: float | None = None,
    eager: bool = True,
) -> "torch.device":
    """Join the job's process group, and return this rank's device. A group that exists is kept.

    Ranks come from the launcher unless `rank` and `world_size` are given; with `use_ddp_launch`, those two and
    `master_port` are ignored. `device` forces "cpu", "cuda", "hpu" or any other that torch knows. `timeout`, in
    seconds, limits the meeting and the collectives. With `eager=False`, torch gets no `device_id`, so sub-groups are
    made lazily and need not be splits. Until `cleanup_dist`, torchrun's variables describe the group.
    """
    import_extra("torch.distributed", "torch")
    if live_distributed():
        return _device_in_kept_group(named_accelerator(device))  # type: ignore[no-any-return]
    if timeout is not None and not timeout >= 0:
        raise DistError(f"timeout is {timeout}, expected a number of seconds above 0")
    seconds = timeout or MEETING_SECONDS
    solo.known = None
    if use_ddp_launch:
        rank = world_size = master_port = None
    placement, before = _placement(rank, world_size), dict(os.environ)
    if placement.launcher is LIGHTNING and placement.local_rank and environment.read(environment.LONE_GROUP):
        raise DistError(LONE_GROUP_UNDER_LIGHTNING)
    try:
        accelerator = named_accelerator(device) or best_accelerator()
        store, placement, notes = _meet(placement, master_port, seconds, accelerator)
        index = device_choice.own_index(accelerator, placement, notes)
        accelerator.bind(placement, index)
        own_device = accelerator.torch_device(index)
        _make_group(accelerator, placement, store, timeout, own_device if eager else None)
    finally:
        # Vendors' packages set variables too, when they are imported and when they bind a rank.
        changed = (name for name in {*before, *os.environ} if before.get(name) != os.environ.get(name))
        _undo.callback(environment.replace, {name: before.get(name) for name in changed})
        if not live_distributed():
            _undo.close()
    group = current_group()
    assert isinstance(group, TorchGroup)
    group.device = own_device
    if placement.world_size == 1:
        _undo.callback(environment.replace, environment.replace({environment.LONE_GROUP: "1"}))
    else:
        group.publish_host()
        # Rank 0 may end at once, and its store with it, while another rank's backend still reads addresses there.
        fault = f"did not finish making the group within {seconds:g} s"
        meet(store, "group-made", group.rank, range(group.size), seconds, fault, rank_0_goes_last=True)
    remember(placement)  # the group's own goes by the variables that were exported for it
    return own_device  # type: ignore[no-any-return]


def cleanup_dist() -> None:
    """End the group, if there is one."""
    if isinstance(group := current_group(), TorchGroup):
        group.let_gloo_finish()
    if distributed := live_distributed():
        distributed.destroy_process_group()
    _undo.close()


def _device_in_kept_group(named: Accelerator | None) -> Any:
    group = current_group()
    accelerator = named or group.accelerator()
    if not accelerator.has_indices:
        return accelerator.torch_device()
    bound = group.bound_index(accelerator) if isinstance(group, TorchGroup) else None
    index = device_choice.own_index(accelerator, group.placement(), None, bound)
    accelerator.bind(group.placement(), index)
    return accelerator.torch_device(index)


def _make_group(accelerator: Accelerator, placement: Placement, store: Any, timeout: float | None, device: Any) -> None:
    distributed, backend = import_extra("torch.distributed", "torch"), accelerator.backend or "gloo"
    options: dict[str, Any] = {"timeout": timedelta(seconds=timeout)} if timeout else {}
    if timeout and not accelerator.heeds_timeout and placement.rank == 0:
        messages.warn(f"{backend} ignores the timeout, so it limits no collective; barrier(timeout=) keeps its own")
    bindable = device_choice.TORCHS_GPU_BACKENDS if import_extra("torch", "torch").__version__ >= "2.7" else ["nccl"]
    if device is not None and backend in bindable:
        options["device_id"] = device
    # torch does this only for a store of its own. NCCL waits on the store whenever it makes a communicator.
    store.set_timeout(options.get("timeout") or distributed.distributed_c10d._get_default_timeout(backend))
    distributed.init_process_group(
        backend, store=store, rank=placement.rank, world_size=placement.world_size, **options
    )


def _placement(rank: int | None, world_size: int | None) -> Placement:
    if rank is None and world_size != 1 and not current_group().placement().rank_is_exact:
        raise DistError("the launcher's variables do not give this process's rank; set RANK, or pass rank=")
    if rank is None and world_size is None:
        return current_group().placement()._replace(world_size=get_world_size())
    if rank is None and world_size != 1 and world_size != get_world_size():
        raise DistError(f"world_size is {world_size}, but the launcher started {get_world_size()}; pass rank too")
    world_size = get_world_size() if world_size is None else world_size
    rank = (0 if world_size == 1 else current_group().placement().rank) if rank is None else rank
    if not 0 <= rank < world_size:
        raise DistError(f"rank is {rank}, which does not fit world_size={world_size}")
    return placement_as(rank, world_size)


def _meet(
    placement: Placement, port: int | str | None, seconds: float, accelerator: Accelerator
) -> tuple[Any, Placement, dict[int, str] | None]:
    """Meet the other ranks, and export torchrun's variables.

    Return a store for this group alone, the placement with its local values, and the notes of the host's ranks.
    """
    distributed = import_extra("torch.distributed", "torch")
    if placement.world_size == 1:
        os.environ.update(rendezvous.loopback_interfaces())
        return distributed.HashStore(), placement._replace(local_rank=placement.local_rank or 0), None
    generation, deadline = next(_generations), rendezvous.Deadline.after(seconds)
    host, note = socket.gethostname(), device_choice.note_for_neighbours(accelerator)
    fault = f"did not join within {seconds:g} s"
    if placement.launcher is LIGHTNING:
        fault += " (Lightning's own launcher starts a node's other ranks only later; with it, remove setup_dist())"

    def attempt() -> tuple[Any, Placement, dict[int, str]]:
        meeting = rendezvous.meet(placement, port, deadline, generation)
        store = distributed.PrefixStore(f"mlptools/{attempt_name()}/{generation}", meeting.store)
        why = f"{fault}: {meeting.doubt}" if meeting.doubt else fault
        token, notes = roll_call(store, placement.rank, placement.world_size or 1, host, deadline.left(), why, note)
        placed = _with_local_values(placement, list(notes))
        if meeting.address == LOCALHOST and placed.local_size == placed.world_size:
            meeting = meeting._replace(address=LOOPBACK)
        os.environ.update(meeting.as_variables() | placed.as_torchrun_variables())
        return distributed.PrefixStore(f"mlptools/{token}", meeting.store), placed, notes

    try:
        return attempt()
    except RuntimeError:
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
