"""This process's group and its place in it: from torch's group, otherwise from JAX, otherwise from its launcher."""

import atexit
import os
import sys
import weakref
from typing import Any

from mlptools import messages
from mlptools.distributed.group import Group
from mlptools.distributed.launcher_variables import TORCHRUN
from mlptools.distributed.placement import Placement
from mlptools.distributed.solo import Solo
from mlptools.distributed.torch_group import TorchGroup, live_distributed
from mlptools.errors import DistError

solo = Solo()
_groups: weakref.WeakKeyDictionary[Any, Group] = weakref.WeakKeyDictionary()  # by the framework's own object


def current_group() -> Group:
    """Return torch's default group, else JAX's processes, else `Solo`. A forked child has only its parent's place."""
    if distributed := live_distributed():
        world = distributed.group.WORLD
        if (group := _groups.get(world)) is None:
            group = _groups[world] = TorchGroup(distributed)
            remember(group.placement())
    elif state := _live_jax():
        if (known := _groups.get(state)) is None or (known.rank, known.size) != (state.process_id, state.num_processes):
            from mlptools.distributed.jax_group import JaxGroup

            _groups[state] = JaxGroup(state)
            solo.known = _groups[state].placement()  # after the shutdown, no variable would tell
        group = _groups[state]
    else:
        return solo
    # A child's collectives would corrupt its parent's.
    return group if group.pid == os.getpid() else Solo(group.placement(), is_forked=True)


def _live_jax() -> Any:
    """Return JAX's state between `jax.distributed.initialize` and `shutdown`, else None. It imports nothing."""
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    return None if state is None or state.client is None else state


def remember(placement: Placement) -> None:
    """Keep a rank's place for after its group has ended, if no launcher tells it, as under multiprocessing.spawn."""
    solo.known = placement if placement.launcher is None and placement.world_size != 1 else None


@atexit.register
def _at_exit() -> None:
    if isinstance(group := current_group(), TorchGroup):
        group.let_gloo_finish()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=current_group)  # so that the group is the parent's, whoever asks first


def get_rank() -> int:
    """Return the global rank, before the group exists too. Where it cannot be told exactly, 0 still means rank 0."""
    return current_group().exact_rank()


def is_main_process() -> bool:
    """Tell whether this is rank 0."""
    return get_rank() == 0


def get_world_size() -> int:
    """Return the number of ranks in the job."""
    placement = current_group().placement()
    if placement.world_size is None:
        launcher = placement.launcher or TORCHRUN
        known = launcher.rank if launcher.rank in os.environ else launcher.local_rank
        raise DistError(f"{known} is set, but {launcher.world_size or TORCHRUN.world_size} is not")
    return placement.world_size


def known_world_size() -> int:
    """Return the number of ranks in the job, or of those in reach if the launcher does not tell it."""
    try:
        return get_world_size()
    except DistError:
        return current_group().size


def get_local_rank() -> int:
    """Return the rank among those on this machine. Where nothing tells, all ranks are taken to be here."""
    placement = current_group().placement()
    if placement.local_rank_problem:
        raise DistError(placement.local_rank_problem)
    if placement.local_rank is not None:
        return placement.local_rank
    return placement.rank if placement.may_be_one_machine else _unknown(placement, "local_rank")


def get_local_size() -> int:
    """Return the number of ranks on this machine."""
    placement = current_group().placement()
    if placement.local_size_problem:
        raise DistError(placement.local_size_problem)
    if placement.local_size is not None:
        return placement.local_size
    return get_world_size() if placement.may_be_one_machine else _unknown(placement, "local_size")


def _unknown(placement: Placement, field: str) -> int:
    launcher = placement.launcher or TORCHRUN
    known = next((name for name in reversed(launcher[1:]) if os.environ.get(name)), launcher.rank)
    missing = getattr(launcher, field) or getattr(TORCHRUN, field)
    raise DistError(f"{known} is set, but {missing} is not; call setup_dist() first, or set it")


def warn_on_rank_0(message: str) -> None:
    """Give a warning that is the same on every rank once, on rank 0."""
    if current_group().rank == 0:
        messages.warn_once(message)
