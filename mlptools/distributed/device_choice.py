"""Which of a machine's GPUs is a rank's own: the one that its script chose, else its local rank's."""

import os
from collections.abc import Mapping

from mlptools import messages
from mlptools.distributed.accelerator import Accelerator
from mlptools.distributed.launcher_variables import AGENT_STORE_VARIABLE
from mlptools.distributed.placement import Placement
from mlptools.errors import DistError

TORCHS_GPU_BACKENDS = ("nccl", "xccl")  # they take a device_id, and refuse two ranks on one GPU

_CHOSEN = "chosen"


def note_for_neighbours(accelerator: Accelerator) -> str:
    """Return what a rank tells the others on its host: that its script chose a device, or else which ones it sees."""
    if accelerator.has_indices and _certain_index(accelerator) is not None:
        return _CHOSEN
    return repr(sorted(each for each in os.environ.items() if each[0].endswith(("_VISIBLE_DEVICES", "_AFFINITY_MASK"))))


def own_index(
    accelerator: Accelerator, placement: Placement, notes: Mapping[int, str] | None, bound: int | None = None
) -> int | None:
    """Return the index of this rank's device, or None if there is no choice to make.

    `notes` are those of the host's ranks, or None if they cannot be asked. `bound` is the index that the group was
    made for. Raise DistError if the rank has no device.
    """
    if not accelerator.has_indices:
        return None
    if bound is not None and _certain_index(accelerator) is None:
        return bound
    count, chosen = accelerator.module.device_count(), chosen_index(accelerator, placement, notes)
    if chosen is not None:
        if chosen >= count:
            raise DistError(f"there is no {accelerator.type}:{chosen}: torch sees {count} GPUs")
        return chosen
    local_rank = local_index(accelerator, placement)
    if local_rank < count:
        return local_rank
    if count == 1 and not _is_shared(accelerator, placement, notes or {}):
        return 0
    raise DistError(f"local rank {local_rank} has no GPU: torch sees {count}; start fewer ranks, or use device='cpu'")


def chosen_index(accelerator: Accelerator, placement: Placement, notes: Mapping[int, str] | None) -> int | None:
    """Return the device that the script chose for this process, or None if it chose none.

    Device 0 is current both after set_device(0) and when nothing was chosen. All ranks run one script, so it was a
    choice if another rank has chosen too.
    """
    if (certain := _certain_index(accelerator)) is not None or not accelerator.is_in_use():
        return certain
    local_rank = local_index(accelerator, placement)
    if local_rank == 0 or accelerator.module.device_count() == 1:
        return 0
    if notes is not None:
        return 0 if _CHOSEN in notes.values() else None
    opened = accelerator.opened() or []
    if opened == [local_rank]:
        return local_rank
    if 0 not in opened:
        messages.warn_once(
            f"local rank {local_rank} stays on {accelerator.type}:0; "
            f"to change that, call torch.{accelerator.type}.set_device first or give the group a device_id"
        )
    return 0


def local_index(accelerator: Accelerator, placement: Placement) -> int:
    """Return the local rank, or where nothing tells it, what torch takes in its place."""
    if placement.local_rank is not None:
        return placement.local_rank
    return int(placement.rank % accelerator.module.device_count())


def _certain_index(accelerator: Accelerator) -> int | None:
    if accelerator.index is None and accelerator.is_in_use():
        return int(accelerator.module.current_device()) or None
    return accelerator.index


def _is_shared(accelerator: Accelerator, placement: Placement, notes: Mapping[int, str]) -> bool:
    """Tell whether the one GPU in view is certainly another rank's too. Slurm can hide GPUs without a variable."""
    is_launched_locally = AGENT_STORE_VARIABLE in os.environ and "SLURM_STEP_ID" not in os.environ
    sees_the_same = any(note == notes[placement.rank] for rank, note in notes.items() if rank != placement.rank)
    return is_launched_locally and sees_the_same and accelerator.backend in TORCHS_GPU_BACKENDS
