"""This process's rank: from torch's group, otherwise from JAX, otherwise from its launcher."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from mlptools import messages
from mlptools.distributed.jax_group import latest_jax
from mlptools.distributed.launcher_variables import TORCHRUN, Claim, MalformedVariable, believed_claims, number_or_none
from mlptools.distributed.placement import Placement, launcher_placement
from mlptools.errors import DistError

_after_group: Placement | None = None  # where no launcher knows it, as under torch.multiprocessing.spawn


def remember_placement(placement: Placement | None) -> None:
    """Keep a placement that no launcher's variables give, so that it is still known after the group has ended."""
    global _after_group
    _after_group = placement


def live_distributed() -> Any:
    """Return torch.distributed if it has a group, else None. A process that has not imported torch has none."""
    distributed = sys.modules.get("torch.distributed")
    try:
        return distributed if distributed and distributed.is_initialized() else None
    except AttributeError:  # still being imported, or built without support
        return None


def get_rank() -> int:
    """Return the global rank, before the group exists too. Where it cannot be told exactly, 0 still means rank 0."""
    if distributed := live_distributed():
        return int(distributed.get_rank())
    if jax := latest_jax():
        return jax.rank
    if _after_group:
        return _after_group.rank
    claims = believed_claims(os.environ)
    return claims[0].rank if claims else 0


def is_main_process() -> bool:
    """Tell whether this is rank 0."""
    return get_rank() == 0


def rank_for_logging() -> int:
    """Return the rank as `get_rank` does, but warn of a malformed variable and go by the others."""
    try:
        return get_rank()
    except MalformedVariable:
        claims = _readable_claims(os.environ)
        return claims[0].rank if claims else 0


def has_other_ranks() -> bool:
    """Tell whether the job is known to have more than this process. Never raises over a launcher's variables."""
    if distributed := live_distributed():
        return bool(distributed.get_world_size() > 1)
    if jax := latest_jax():
        return jax.size > 1
    try:
        placement = _after_group or launcher_placement()
    except DistError as error:
        claims = _readable_claims(os.environ)
        if not isinstance(error, MalformedVariable):
            messages.warn_once(str(error))
        sizes = [claim.world_size for claim in claims] or [number_or_none(os.environ, TORCHRUN.world_size)]
        return any(claim.rank for claim in claims) or any(size and size > 1 for size in sizes)
    return placement.rank > 0 or (placement.world_size or placement.local_size or 1) > 1


def _readable_claims(environ: Mapping[str, str]) -> list[Claim]:
    try:
        return believed_claims(environ)
    except MalformedVariable as error:
        messages.warn_once(f"{error}; it is ignored in choosing the rank that logs")
        return _readable_claims({name: value for name, value in environ.items() if name != error.variable})


def get_world_size() -> int:
    """Return the number of ranks in the job."""
    placement = current_placement()
    if placement.world_size is None:
        launcher = placement.launcher or TORCHRUN
        known = launcher.rank if launcher.rank in os.environ else launcher.local_rank
        raise DistError(f"{known} is set, but {launcher.world_size or TORCHRUN.world_size} is not")
    return placement.world_size


def get_local_rank() -> int:
    """Return the rank among those on this machine. Where nothing tells, all ranks are taken to be here."""
    placement = current_placement()
    if placement.local_rank_problem:
        raise DistError(placement.local_rank_problem)
    if placement.local_rank is not None:
        return placement.local_rank
    return placement.rank if placement.may_be_one_machine else _unknown(placement, "local_rank")


def get_local_size() -> int:
    """Return the number of ranks on this machine."""
    placement = current_placement()
    if placement.local_size_problem:
        raise DistError(placement.local_size_problem)
    if placement.local_size is not None:
        return placement.local_size
    return get_world_size() if placement.may_be_one_machine else _unknown(placement, "local_size")


def current_placement() -> Placement:
    """Return this process's place in the job, from the same source as `get_rank`."""
    distributed = live_distributed()
    if distributed:
        return placement_as(distributed.get_rank(), distributed.get_world_size())
    if jax := latest_jax():
        return placement_as(jax.rank, jax.size)
    return _after_group or launcher_placement()


def placement_as(rank: int, world_size: int) -> Placement:
    """Return the placement of that rank, with the launcher's local values if it describes the same job."""
    try:
        launched = launcher_placement()
    except DistError:
        return Placement(rank, world_size, None, None)
    is_same_rank = launched.rank == rank if launched.rank_is_exact else rank != 0
    if is_same_rank and launched.world_size in (None, world_size):
        return launched._replace(rank=rank, world_size=world_size, rank_is_exact=True)
    return Placement(rank, world_size, None, None)


def _unknown(placement: Placement, field: str) -> int:
    launcher = placement.launcher or TORCHRUN
    known = next((name for name in reversed(launcher[1:]) if os.environ.get(name)), launcher.rank)
    missing = getattr(launcher, field) or getattr(TORCHRUN, field)
    raise DistError(f"{known} is set, but {missing} is not; call setup_dist() first, or set it")
