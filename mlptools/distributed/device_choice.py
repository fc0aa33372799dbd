"""GPUs that torch drives alike (NVIDIA's and AMD's as "cuda", Intel's as "xpu"), and which one is a rank's own."""

import os
from typing import Any

from mlptools import messages
from mlptools.distributed.placement import Placement
from mlptools.distributed.ranks import live_distributed
from mlptools.errors import DistError, import_extra

GPU_BACKENDS = {"cuda": "nccl", "xpu": "xccl"}


class Gpu:
    """The `Device` for GPUs. With an `index` of None, it is whichever GPU this process uses."""

    seed_bits = 64

    def __init__(self, kind: str, index: int | None = None) -> None:
        self.type, self.backend, self.index = kind, GPU_BACKENDS[kind], index
        self._torch = import_extra("torch", "torch")
        self._module = getattr(self._torch, kind)
        if not self._module.is_available():
            raise DistError(f"a {kind.upper()} device was asked for, but torch sees none")

    def bind(self, placement: Placement, store: Any = None) -> None:
        index = self._chosen_index(placement, store)
        self.index = self._launcher_index(placement) if index is None else index
        if self.index >= (count := self._module.device_count()):
            raise DistError(f"there is no {self.type}:{self.index}: torch sees {count} GPUs")
        self._module.set_device(self.index)

    def for_collective(self, placement: Placement, store: Any) -> Any:
        """Return the torch.device for a tensor that all ranks are about to exchange. The current GPU stays as it is."""
        index = self._bound_index()
        if index is None:
            index = self._chosen_index(placement, store)
        if index is None:
            index = self._local_rank(placement) % self._module.device_count()
        return self._torch.device(self.type, index)

    def synchronize(self) -> None:
        for index in self._in_use() if self.index is None else [self.index]:
            self._module.synchronize(index)

    def seed(self, seed: int) -> None:
        """Do nothing, as torch.manual_seed reaches every GPU."""

    def torch_device(self) -> Any:
        return self._torch.device(self.type, self._module.current_device() if self.index is None else self.index)

    def _chosen_index(self, placement: Placement, store: Any) -> int | None:
        """Return the GPU that the script chose for this process, or None if it chose none.

        GPU 0 is current both after set_device(0) and when nothing was chosen. All ranks run one script, so it was a
        choice if another rank has chosen too. With a `store`, in which all ranks must then ask, they find that out.
        """
        current: int | None = self._module.current_device() if self._module.is_initialized() else None
        certain = self.index if self.index is not None else current or self._bound_index()
        ranks = placement.world_size or 1
        if store is not None and ranks > 1:
            _tell_choice(store, certain is not None, ranks)
        if certain is not None or current is None:
            return certain
        local_rank = self._local_rank(placement)
        if local_rank == 0 or self._module.device_count() == 1:
            return 0
        if store is not None and ranks > 1:
            return 0 if _has_any_rank_chosen(store) else None
        in_use = self._in_use()
        if in_use == [local_rank]:
            return local_rank
        if 0 not in in_use:
            messages.warn_once(
                f"local rank {local_rank} stays on {self.type}:0; "
                f"to change that, call torch.{self.type}.set_device first or give the group a device_id"
            )
        return 0

    def _bound_index(self) -> int | None:
        """Return the GPU that was given to init_process_group as `device_id`, if any."""
        distributed = live_distributed()
        device = distributed.group.WORLD.bound_device_id if distributed else None
        return int(device.index) if device is not None and device.type == self.type else None

    def _local_rank(self, placement: Placement) -> int:
        """Return the local rank, or where nothing tells it, what torch takes in its place."""
        if placement.local_rank is not None:
            return placement.local_rank
        return int(placement.rank % self._module.device_count())

    def _launcher_index(self, placement: Placement) -> int:
        """Return the local rank's GPU. A launcher that shows each rank only its own makes that one number 0."""
        local_rank, count = self._local_rank(placement), self._module.device_count()
        if local_rank < count:
            return local_rank
        # torchrun and local launches narrow nothing, so there one visible GPU is all that the ranks have.
        if count == 1 and ("SLURM_STEP_ID" in os.environ or "TORCHELASTIC_USE_AGENT_STORE" not in os.environ):
            return 0
        raise DistError(
            f"local rank {local_rank} has no GPU: torch sees {count}; start fewer ranks, or use device='cpu'"
        )

    def _in_use(self) -> list[int]:
        """Return the GPUs that this process works on. Waiting for any other would take memory on it, on every rank."""
        has_context = getattr(self._torch._C, f"_{self.type}_hasPrimaryContext", None)
        return list(filter(has_context or self._module.memory_reserved, range(self._module.device_count())))


def _tell_choice(store: Any, has_chosen: bool, ranks: int) -> None:
    """Record in the store whether this rank chose a GPU. The last rank to do so settles that none did."""
    if has_chosen:
        store.set("gpu/any-chosen", "yes")
    if store.add("gpu/told", 1) >= ranks and not store.check(["gpu/any-chosen"]):
        store.set("gpu/any-chosen", "no")  # compare_set would not wake the ranks that wait on torch's older server


def _has_any_rank_chosen(store: Any) -> bool:
    """Wait until one rank has told that it chose a GPU, or all have told that they did not."""
    return bool(store.get("gpu/any-chosen") == b"yes")
