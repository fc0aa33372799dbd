"""Stop Lightning's own launcher from taking over the one-rank group of a process that began alone.

Lightning keeps any group that it finds, so its ranks would each train alone on a part of the data. It offers no hook
ahead of that. But it wraps the model before it trains, and its further ranks fork or call `setup_dist` again.
"""

import contextlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from mlptools import environment, messages
from mlptools.distributed.launcher_variables import LIGHTNING
from mlptools.distributed.placement import Placement
from mlptools.distributed.torch_group import live_distributed
from mlptools.errors import DistError

_PACKAGES = ("lightning", "pytorch_lightning", "lightning_fabric")
_CAUSE = (
    "Lightning is starting ranks of its own, but setup_dist() has already made a group of one rank, in which "
    "each would train alone. Remove setup_dist(), as Lightning makes the group itself, or start all ranks "
    "with torchrun, srun or `mlptools launch`"
)


_hooks: list[Any] = []


def guard_lone_group(undo: contextlib.ExitStack) -> None:
    """Make Lightning fail if it prepares to train on several ranks, until `undo` is closed."""
    if any(name in sys.modules or importlib.util.find_spec(name) for name in _PACKAGES):
        _hooks.append(sys.modules["torch"].nn.modules.module.register_module_module_registration_hook(_check_strategy))
        undo.callback(lambda: _hooks.pop().remove())
        undo.callback(environment.replace, environment.replace({environment.LONE_GROUP: "1"}))


def refuse_further_rank(placement: Placement) -> None:
    """Raise a DistError in a rank that Lightning has started from a process with a group of one."""
    if placement.launcher is LIGHTNING and placement.local_rank and environment.read(environment.LONE_GROUP):
        raise DistError(_CAUSE)


def _check_strategy(*_: object) -> None:
    if any(getattr(frame.f_locals.get("self"), "world_size", 1) > 1 for frame in _callers_in(".strategies.")):
        raise DistError(_CAUSE)


def _end_forked_rank() -> None:
    """End a rank of ddp_fork, which would hang in its parent's group. Python ignores what a fork hook raises."""
    if _hooks and any(_callers_in(".launchers.multiprocessing")):
        messages.warn(_CAUSE)
        os._exit(1)


def _callers_in(part: str) -> Iterator[FrameType]:
    """Yield the callers in those of Lightning's modules whose names hold `part`, while the group has one rank."""
    if (distributed := live_distributed()) and distributed.get_world_size() == 1:
        for frame, _ in traceback.walk_stack(sys._getframe()):
            module = str(frame.f_globals.get("__name__"))
            if module.partition(".")[0] in _PACKAGES and part in module:
                yield frame


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_forked_rank)
