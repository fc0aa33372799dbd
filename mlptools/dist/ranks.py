"""This process's rank: from the live group, otherwise from its launcher."""

import sys
import weakref
from typing import Any

from mlptools import messages
from mlptools.dist.launchers import TORCHRUN, Placement, launcher_placement, launcher_rank
from mlptools.errors import DistError

_after_group: Placement | None = None  # where no launcher knows it, as under torch.multiprocessing.spawn
_rank_in_group: tuple[weakref.ref[Any], Any, int] | None = None  # the group, torch's holder of it, the rank


def remember_placement(placement: Placement | None) -> None:
    global _after_group
    _after_group = placement


def live_distributed() -> Any:
    """torch.distributed if it has a group, else None. A process that has not imported torch has none."""
    distributed = sys.modules.get("torch.distributed")
    try:
        return distributed if distributed and distributed.is_initialized() else None
    except AttributeError:  # still being imported, or built without support
        return None


def get_rank() -> int:
    """The global rank; right before the group exists too."""
    global _rank_in_group
    # ssd_print asks on every call, and torch takes five calls to answer.
    if _rank_in_group and (group := _rank_in_group[0]()) is not None and group is _rank_in_group[1].WORLD:
        return _rank_in_group[2]
    if distributed := live_distributed():
        rank, group = int(distributed.get_rank()), distributed.group.WORLD
        _rank_in_group = None if group is None else (weakref.ref(group), distributed.group, rank)
        return rank
    return _after_group.rank if _after_group else launcher_rank()


def rank_for_logging() -> int:
    """Return the global rank, or 0 with a warning if the launcher's variables do not give one. It never raises."""
    try:
        return get_rank()
    except DistError as error:
        messages.warn_once(f"{error}; this process logs as rank 0")
        return 0


def has_other_ranks() -> bool:
    """Return whether this process is known to be one of several ranks. It never raises."""
    try:
        placement = current_placement()
    except DistError:
        return False
    return placement.rank > 0 or (placement.world_size or 1) > 1


def is_main_process() -> bool:
    return get_rank() == 0


def get_world_size() -> int:
    placement = current_placement()
    if placement.world_size is None:
        assert placement.launcher
        raise DistError(f"{placement.launcher.rank} is set, but {placement.launcher.world_size} is not")
    return placement.world_size


def get_local_rank() -> int:
    """The rank among those on this machine. Where nothing tells, all ranks are taken to be here."""
    placement = current_placement()
    if placement.local_rank is not None:
        return placement.local_rank
    return placement.rank if placement.may_be_one_machine else _unknown(placement, "local_rank")


def get_local_size() -> int:
    """The number of ranks on this machine."""
    placement = current_placement()
    if placement.local_size is not None:
        return placement.local_size
    return get_world_size() if placement.may_be_one_machine else _unknown(placement, "local_size")


def current_placement() -> Placement:
    distributed = live_distributed()
    if distributed:
        return placement_as(distributed.get_rank(), distributed.get_world_size())
    return _after_group or launcher_placement()


def placement_as(rank: int, world_size: int) -> Placement:
    """The launcher's local values count only if it describes the same job."""
    try:
        launched = launcher_placement()
    except DistError:
        launched = None
    if launched and launched.rank == rank and launched.world_size in (None, world_size):
        return launched._replace(world_size=world_size)
    return Placement(rank, world_size, None, None)


def _unknown(placement: Placement, field: str) -> int:
    launcher = placement.launcher or TORCHRUN
    known = launcher.local_rank if field == "local_size" else launcher.local_size
    raise DistError(f"{known} is set, but {getattr(launcher, field)} is not; set it, or call setup_dist() first")
