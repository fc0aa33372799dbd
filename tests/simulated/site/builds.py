"""What a build of torch for CUDA or XPU, or Ascend's plug-in, has beyond a CPU build. torch's own Python does the rest."""

import types
from datetime import timedelta

import hardware
import torch
import torch.distributed as dist
from sitecustomize import library
from torch.distributed import distributed_c10d as c10d

is_capturing = False  # stands for a CUDA graph's capture, during which nothing may wait for the device
_communicators = []  # torch keeps only the C++ half of each


class Communicator(dist.ProcessGroupGloo):
    """NCCL or XCCL, over gloo."""

    supports_splitting = True

    class Options:
        split_from = None

    def __init__(self, store, rank, size, options=None):
        super().__init__(store, rank, size, getattr(options, "_timeout", dist.default_pg_timeout))
        hardware.calls.append(("split",) if getattr(options, "split_from", None) else ("communicator",))
        _communicators.append(self)

    def eager_connect_single_device(self, device):
        library.open_context(device.index)

    def perform_nocolor_split(self, device):
        hardware.calls.append(("split",))

    def _shutdown(self):
        """torch 2.6 calls this when the group ends, and gloo has nothing to release."""


def install(kind):
    """Complete torch for a kind of device. Gaudi and XLA wait until their vendor's package is imported."""
    if kind in ("cuda", "xpu"):
        _complete_gpu(kind)
    elif kind == "npu":
        _plug_in(kind)


def _complete_gpu(kind):
    module = getattr(torch, kind)

    def initialised(function):
        return lambda *arguments: (module._lazy_init(), function(*arguments))[1]

    def exchange(index):
        before = library.get_index()
        if index >= 0:
            library.set_index(index)
        return before if index >= 0 else -1

    def synchronize(index=-1):
        if is_capturing:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        hardware.wait(None if index < 0 else index)

    bindings = {
        "init": lambda: None,
        "getDeviceCount": lambda: hardware.count,
        "getDevice": lambda: library.get_index(),
        "setDevice": initialised(hardware.select),
        "getCurrentRawStream": lambda index: 0,
        "synchronize": synchronize,
    }
    vars(torch._C).update({f"_{kind}_{name}": function for name, function in bindings.items()})
    vars(module).update(
        _exchange_device=exchange,
        _maybe_exchange_device=exchange,
        _get_device_properties=lambda index: types.SimpleNamespace(name="Simulated GPU", major=9, minor=0),
        default_generators=hardware.generators,
    )
    module._queued_calls.clear()  # checks of the real hardware
    if kind == "cuda":
        torch._C._nccl_version = lambda: 2 << 32  # torch names it in every error of a collective
        torch._C._cuda_hasPrimaryContext = lambda index: library.has_context(index)
        vars(module).update(_cudart=object(), _device_count_nvml=lambda: -1)
        module.memory_allocated = lambda: 512 * len(hardware.opened())
        torch.cuda.graphs._cuda_isCurrentStreamCapturing = lambda: is_capturing
        vars(c10d).update(
            ProcessGroupNCCL=Communicator, _NCCL_AVAILABLE=True, default_pg_nccl_timeout=timedelta(minutes=10)
        )
    else:
        vars(module).update(
            _is_compiled=lambda: True,
            memory_reserved=lambda index: 512 * library.has_context(index),
            _enum_zes_device_infos=lambda _: -1,
        )
        vars(c10d).update(ProcessGroupXCCL=Communicator, _XCCL_AVAILABLE=True)


def _plug_in(kind):
    """Register a third party's device as torch_npu does. Its backend has the same name as Gaudi's."""
    module = types.ModuleType(f"torch.{kind}")
    vars(module).update(
        is_available=lambda: True,
        is_initialized=lambda: bool(hardware.opened()),
        device_count=lambda: hardware.count,
        current_device=library.get_index,
        set_device=hardware.select,
        synchronize=hardware.wait,
        mark_step=hardware.launch,
        manual_seed_all=hardware.seed_all,
        initial_seed=hardware.initial_seed,
        get_rng_state=hardware.get_rng_state,
        set_rng_state=hardware.set_rng_state,
        _is_in_bad_fork=lambda: False,
    )
    torch.utils.rename_privateuse1_backend(kind)
    torch._register_device_module(kind, module)
    dist.Backend.register_backend("hccl", dist.ProcessGroupGloo, devices=[kind])
