"""What differs between CPU, CUDA and Gaudi (HPU), behind one small interface."""

import importlib
import importlib.util
import os
import sys
from typing import Any

from mlptools.dist.launchers import Placement
from mlptools.dist.ranks import current_placement, live_distributed
from mlptools.errors import DistError, import_extra

_HABANA = "habana_frameworks.torch"
_HABANA_CORE = f"{_HABANA}.core"


class Cpu:
    type = "cpu"
    backend = "gloo"
    seed_bits = 64

    def __init__(self, index: int | None = None) -> None:
        self.index = index

    def bind(self, placement: Placement) -> None:
        """Make this process use its own device; called before the group is made."""

    def synchronize(self) -> None:
        """Wait for the work that is queued on the device."""

    def seed(self, seed: int) -> None:
        """Seed what torch.manual_seed may not reach."""

    def torch_device(self) -> Any:
        return import_extra("torch", "torch").device(self.type)


class Cuda(Cpu):
    type = "cuda"
    backend = "nccl"

    def __init__(self, index: int | None = None) -> None:
        super().__init__(index)
        self._torch = import_extra("torch", "torch")
        if not self._torch.cuda.is_available():
            raise DistError("a CUDA device was asked for, but torch sees none")

    def bind(self, placement: Placement) -> None:
        if self.index is None:
            # torchrun and local launches narrow nothing, so there one visible GPU is all that the ranks have.
            may_be_narrowed = "SLURM_STEP_ID" in os.environ or "TORCHELASTIC_USE_AGENT_STORE" not in os.environ
            self.index = cuda_index(placement.local_rank or 0, self._torch.cuda.device_count(), may_be_narrowed)
        self._torch.cuda.set_device(self.index)

    def synchronize(self) -> None:
        for index in self._in_use() if self.index is None else [self.index]:
            self._torch.cuda.synchronize(index)

    def _in_use(self) -> list[int | None]:
        """Waiting for a GPU that this process has only asked about would take memory on it, on every rank."""
        has_context = getattr(self._torch._C, "_cuda_hasPrimaryContext", None)
        return list(filter(has_context, range(self._torch.cuda.device_count()))) if has_context else [None]

    def torch_device(self) -> Any:
        return self._torch.device("cuda", self._torch.cuda.current_device() if self.index is None else self.index)


class Hpu(Cpu):
    type = "hpu"
    backend = "hccl"
    seed_bits = 31  # int64 is stored as int32 in lazy mode

    def __init__(self, index: int | None = None) -> None:
        super().__init__(index)
        self._torch = import_extra("torch", "torch")
        try:
            self._core = importlib.import_module(_HABANA_CORE)
        except ImportError as error:
            raise DistError(f"an HPU was asked for, but Habana's PyTorch bridge cannot be imported: {error}") from None

    def bind(self, placement: Placement) -> None:
        hccl = importlib.import_module(f"{_HABANA}.distributed.hccl")
        # It heeds its arguments only when it gets all three.
        hccl.initialize_distributed_hpu(
            world_size=placement.world_size, rank=placement.rank, local_rank=placement.local_rank
        )

    def synchronize(self) -> None:
        self._core.mark_step()
        self._torch.hpu.synchronize()

    def seed(self, seed: int) -> None:
        self._torch.hpu.manual_seed_all(seed % 2**self.seed_bits)


Device = Cpu
_CPU = Cpu()
_KINDS = {kind.type: kind for kind in (Cpu, Cuda, Hpu)}


def cuda_index(local_rank: int, count: int, may_be_narrowed: bool) -> int:
    """A launcher that shows each rank only its own GPU makes that GPU number 0."""
    if local_rank < count:
        return local_rank
    if count == 1 and may_be_narrowed:
        return 0
    raise DistError(f"local rank {local_rank} has no GPU: torch sees {count}; start fewer ranks, or use device='cpu'")


def group_cuda_index(bound: int | None, current: int, local_rank: int | None, count: int) -> int:
    """A script that makes its own group need not call set_device, which leaves GPU 0 current on every rank."""
    if bound is not None:
        return bound
    return local_rank if current == 0 and local_rank is not None and local_rank < count else current


def named_device(device: Any, use_hpu: bool = False) -> Device | None:
    """From a torch.device, a string such as "cuda:1" or a CUDA index; None if neither argument says."""
    if use_hpu:
        return Hpu()
    if device is None:
        return None
    kind, _, index = (f"cuda:{device}" if isinstance(device, int) else str(device)).partition(":")
    if kind not in _KINDS or not (index.isdigit() or not index):
        raise DistError(f"unknown device {device!r}: mlptools knows cpu, cuda and hpu")
    return _KINDS[kind](int(index) if index else None)


def device_in_use(backend: str = "") -> Device:
    """The group's device, else the one that this process has touched. Imports and initialises nothing new."""
    torch = sys.modules.get("torch")
    if torch is None:
        return _CPU
    # Huawei's backend is called hccl too, so Habana's modules must be there as well.
    if _HABANA_CORE in sys.modules and ("hccl" in backend or _is_hpu_initialized(torch)):
        return Hpu()
    if "nccl" in backend and (distributed := live_distributed()):
        bound = getattr(distributed.group.WORLD.bound_device_id, "index", None)
        local_rank = current_placement().local_rank if bound is None else None
        return Cuda(group_cuda_index(bound, torch.cuda.current_device(), local_rank, torch.cuda.device_count()))
    return Cuda() if torch.cuda.is_initialized() else _CPU


def best_device() -> Device:
    torch = import_extra("torch", "torch")
    if torch.cuda.is_available():
        return Cuda()
    if "habana_frameworks" in sys.modules or importlib.util.find_spec("habana_frameworks"):
        hpu = Hpu()
        if torch.hpu.is_available():
            return hpu
    return _CPU


def _is_hpu_initialized(torch: Any) -> bool:
    is_initialized = getattr(getattr(torch, "hpu", None), "is_initialized", None)
    return bool(is_initialized and is_initialized())
