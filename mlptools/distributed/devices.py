"""Find the accelerator that a script names, the one that it uses, or the one that the machine has."""

import functools
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

from mlptools import environment, messages
from mlptools.distributed.accelerator import Accelerator, Cpu
from mlptools.distributed.vendors import VENDORS, Gaudi
from mlptools.errors import DistError, import_extra

CPU = Cpu("cpu")


def named_accelerator(device: Any, use_hpu: bool = False) -> Accelerator | None:
    """Return the one for a torch.device, a string such as "cuda:1" or an index, or None if none is named."""
    if device is None and not use_hpu:
        return None
    if isinstance(device, int):
        device = f"{next((each.type for each in _available()), 'cuda')}:{device}"
    kind, _, index = ("hpu" if use_hpu else str(device)).partition(":")
    if index and not index.isdecimal():
        raise DistError(f"unknown device {device!r}: expected a type, or a type and an index as in cuda:1")
    if kind == "cuda" and of_kind("hpu").is_loaded() and of_kind("hpu").is_available():
        kind = "hpu"  # Gaudi's GPU Migration mode answers for CUDA
    accelerator = of_kind(kind, int(index) if index else None)
    accelerator.load()
    if not accelerator.is_available():
        raise DistError(f"a {kind.upper()} device was asked for, but torch sees none")
    return accelerator


def backends_accelerator(backends: dict[str, str]) -> Accelerator | None:
    """Return the one that has a backend of its own among a group's `backends`, which are by type of device."""
    for kind, backend in backends.items():
        if backend != backends.get("cpu") and (each := of_kind(kind)).is_loaded() and each.is_available():
            return each
    return None


def touched_accelerator() -> Accelerator:
    """Return the one that this process has begun to use, or else the CPU. It initialises nothing."""
    return next((each for each in loaded_accelerators() if each.is_in_use()), CPU)


def best_accelerator() -> Accelerator:
    """Return this machine's accelerator, or the CPU if it has none that a process group can use."""
    found = next(_available(), None)
    if found is None and importlib.util.find_spec("habana_frameworks") and importlib.util.find_spec(Gaudi.package):
        of_kind("hpu").load()
        found = next(_available(), None)
    if found is None or (found.type == "xla" and environment.read("PJRT_DEVICE") == "CPU"):
        return CPU  # torch_xla's own CPU device has no collectives between processes
    if found.backend is None:
        messages.warn_once(f"torch.distributed has no backend for {found.type}, so the CPU is used")
        return CPU
    return found


def loaded_accelerators() -> list[Accelerator]:
    """Return those whose software is imported. Plug-ins come first, as they may answer for CUDA too."""
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    backends = getattr(torch.distributed, "Backend", None)
    with_backend = backends.default_device_backend_map if backends else ()
    kinds = dict.fromkeys(["hpu", torch._C._get_privateuse1_backend_name(), "cuda", *with_backend, *VENDORS])
    return [each for each in map(of_kind, kinds) if each is not CPU and each.is_loaded()]


def _available() -> Iterator[Accelerator]:
    import_extra("torch", "torch")
    return (each for each in loaded_accelerators() if each.is_available())


@functools.cache
def of_kind(kind: str, index: int | None = None) -> Accelerator:
    """Return the one for a type of device, whether or not it is there."""
    return CPU if kind == "cpu" else VENDORS.get(kind, Accelerator)(kind, index)
