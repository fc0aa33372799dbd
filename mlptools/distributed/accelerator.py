"""What differs between CPUs, GPUs and Gaudi (HPU), behind one small interface."""

import importlib
import importlib.util
import sys
from typing import Any, Protocol

from mlptools.distributed.device_choice import GPU_BACKENDS, Gpu
from mlptools.distributed.placement import Placement
from mlptools.errors import DistError, import_extra

_HABANA = "habana_frameworks.torch"
_HABANA_CORE = f"{_HABANA}.core"


class Device(Protocol):
    """A kind of device, as barriers, seeds and process groups need it."""

    type: str
    backend: str
    seed_bits: int

    def bind(self, placement: Placement, store: Any = None) -> None:
        """Make this rank's own device the current one. If there is a `store`, every rank makes this call with it."""

    def synchronize(self) -> None:
        """Wait for the work that is queued on the device."""

    def seed(self, seed: int) -> None:
        """Seed what torch.manual_seed may not reach."""

    def torch_device(self) -> Any:
        """Return the device as a torch.device."""


class Cpu:
    """The `Device` for a run without accelerators, where there is nothing to bind, wait for or seed."""

    type = "cpu"
    backend = "gloo"
    seed_bits = 64

    def bind(self, placement: Placement, store: Any = None) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def seed(self, seed: int) -> None:
        pass

    def torch_device(self) -> Any:
        return import_extra("torch", "torch").device(self.type)


class Hpu:
    """The `Device` for Intel Gaudi, through Habana's PyTorch bridge."""

    type = "hpu"
    backend = "hccl"
    seed_bits = 31  # int64 is stored as int32 in lazy mode

    def __init__(self) -> None:
        self._torch = import_extra("torch", "torch")
        try:
            self._core = importlib.import_module(_HABANA_CORE)
        except ImportError as error:
            raise DistError(f"an HPU was asked for, but Habana's PyTorch bridge cannot be imported: {error}") from None

    def bind(self, placement: Placement, store: Any = None) -> None:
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

    def torch_device(self) -> Any:
        return self._torch.device(self.type)


_CPU = Cpu()


def named_device(device: Any, use_hpu: bool = False) -> Device | None:
    """Return the device for a torch.device, a string such as "cuda:1" or a GPU's index, or None if none is named."""
    if use_hpu:
        return Hpu()
    if device is None:
        return None
    kind, _, index = (f"{_gpu_type()}:{device}" if isinstance(device, int) else str(device)).partition(":")
    if kind not in ("cpu", "hpu", *GPU_BACKENDS) or not (index.isdecimal() or not index):
        raise DistError(f"unknown device {device!r}: mlptools knows cpu, cuda, xpu and hpu")
    if kind in GPU_BACKENDS:
        return Gpu(kind, int(index) if index else None)
    return Hpu() if kind == "hpu" else _CPU


def device_in_use(backend: str = "") -> Device:
    """Return the backend's kind of device, else the kind that this process has touched. It initialises nothing."""
    torch = sys.modules.get("torch")
    if torch is None:
        return _CPU
    # Huawei's backend is called hccl too, so Habana's modules must be there as well.
    if _HABANA_CORE in sys.modules and ("hccl" in backend or _is_hpu_initialized(torch)):
        return Hpu()
    for kind, gpu_backend in GPU_BACKENDS.items():
        if gpu_backend in backend and getattr(torch, kind).is_available():
            return Gpu(kind)
    for kind in GPU_BACKENDS:
        if getattr(torch, kind).is_initialized():
            return Gpu(kind)
    return _CPU


def best_device() -> Device:
    """Return this machine's accelerator, or the CPU if it has none that mlptools knows."""
    torch, kind = import_extra("torch", "torch"), _gpu_type()
    if getattr(torch, kind).is_available():
        return Gpu(kind)
    if "habana_frameworks" in sys.modules or importlib.util.find_spec("habana_frameworks"):
        hpu = Hpu()
        if torch.hpu.is_available():
            return hpu
    return _CPU


def _gpu_type() -> str:
    """Return torch's name for this machine's GPUs. It is "cuda" for ROCm too, and where there are none."""
    torch = import_extra("torch", "torch")
    # torch 2.6's accelerator module initialises CUDA when it is asked, and raises if there is no accelerator to name.
    if torch.cuda.is_available() or not torch.accelerator.is_available():
        return "cuda"
    kind: str = torch.accelerator.current_accelerator().type
    return kind if kind in GPU_BACKENDS else "cuda"


def _is_hpu_initialized(torch: Any) -> bool:
    is_initialized = getattr(getattr(torch, "hpu", None), "is_initialized", None)
    return bool(is_initialized and is_initialized())
