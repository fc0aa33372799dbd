"""Stop Lightning's own launcher from taking over the one-rank group of a process that began alone.

Lightning keeps any group that it finds, so its ranks would each train alone on a part of the data. It offers no hook
ahead of that, but it sets the new ranks' variables first, and Python reports that as an audit event.
"""

import functools
import importlib.util
import sys
import traceback
import weakref
from typing import Any

from mlptools.distributed.torch_group import live_distributed
from mlptools.errors import DistError

_PACKAGES = ("lightning", "pytorch_lightning", "lightning_fabric")
_VALUES_WHEN_ALONE = {b"WORLD_SIZE": b"1", b"LOCAL_RANK": b"0"}

_lone_groups: weakref.WeakSet[Any] = weakref.WeakSet()


def guard_lone_group(group: Any) -> None:
    """Make Lightning raise a DistError if it starts further ranks while `group` is the default group."""
    _lone_groups.add(group)
    _install_hook()


@functools.cache
def _install_hook() -> None:
    if any(name in sys.modules or importlib.util.find_spec(name) for name in _PACKAGES):  # a hook stays for good
        sys.addaudithook(_refuse_further_ranks)


def _refuse_further_ranks(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "os.putenv":
        return
    name, value = arguments
    if _VALUES_WHEN_ALONE.get(name, value) == value:
        return
    distributed = live_distributed()
    if distributed and distributed.group.WORLD in _lone_groups and _is_called_by_lightning():
        raise DistError(
            "Lightning is starting ranks of its own, but setup_dist() has already made a group of one rank, in which "
            "each would train alone. Remove setup_dist(), as Lightning makes the group itself, or start all ranks "
            "with torchrun, srun or `mlptools launch`"
        )


def _is_called_by_lightning() -> bool:
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(module.partition(".")[0] in _PACKAGES and ".launchers." in module for module in modules)
