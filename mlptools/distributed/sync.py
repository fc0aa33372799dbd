"""The barrier that scripts call."""

import os
import sys
from typing import TYPE_CHECKING, Any

from mlptools import messages
from mlptools.check_mode import check_mode
from mlptools.distributed.devices import named_accelerator
from mlptools.distributed.ranks import current_group
from mlptools.distributed.torch_group import TorchGroup
from mlptools.errors import DistError
from mlptools.untraced import untraced

if TYPE_CHECKING:
    import torch

_first_pid = os.getpid()


@untraced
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
    ranks, accelerator = current_group(), named_accelerator(device, use_hpu)
    if group is not None and isinstance(ranks, TorchGroup):
        if ranks.is_member(group):
            with ranks.waiting_in("barrier()", lambda: ranks.members(group)):
                ranks.barrier(accelerator, timeout, group)
        return
    with ranks.waiting_in("barrier()"):
        ranks.barrier(accelerator, timeout)
    if timeout is not None and not ranks.is_joined and ranks.has_other_ranks():
        _report_missing_group()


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
