"""A kind of device, driven through the module that torch keeps for it."""

import sys
from typing import Any

from mlptools.distributed.placement import Placement
from mlptools.errors import DistError, import_extra


class Accelerator:
    """Any device that `torch.get_device_module` knows. With an `index` of None, it is whichever this process uses."""

    seed_bits = 64
    heeds_timeout = True  # its backend ends a collective after the group's timeout
    has_barrier = True  # its backend's barrier waits for the other ranks

    def __init__(self, kind: str, index: int | None = None) -> None:
        self.type, self.index = kind, index

    @property
    def module(self) -> Any:
        return sys.modules["torch"].get_device_module(self.type)

    @property
    def backend(self) -> str | None:
        """The backend of torch.distributed that takes this device's tensors, if there is one."""
        backends = import_extra("torch.distributed", "torch").Backend
        name: str | None = backends.default_device_backend_map.get(self.type)
        return name if self.type in backends.backend_capability.get(name, ()) else None

    @property
    def has_indices(self) -> bool:
        """Whether a process chooses among several such devices by their index."""
        return hasattr(self.module, "set_device")

    def is_loaded(self) -> bool:
        """Tell whether this process has imported the device's software."""
        return hasattr(sys.modules.get("torch"), self.type)

    def load(self) -> None:
        """Import the device's software, or raise a DistError that says why it cannot be used."""
        torch = import_extra("torch", "torch")
        try:
            torch.get_device_module(self.type)
        except RuntimeError:
            raise DistError(f"unknown device {self.type!r}: import the package that adds it to torch first") from None

    def is_available(self) -> bool:
        return bool(self.module.is_available())

    def is_in_use(self) -> bool:
        """Tell whether this process may have queued work on such a device. It initialises nothing."""
        return bool(getattr(self.module, "is_initialized", self.is_available)())

    def is_capturing(self) -> bool:
        """Tell whether a graph is being captured, which any wait for the device would ruin. It initialises nothing."""
        ask = getattr(getattr(sys.modules.get("torch"), self.type, None), "is_current_stream_capturing", None)
        try:
            return bool(ask and self.is_in_use() and ask())
        except RuntimeError:  # a build without graphs
            return False

    def names(self) -> list[str]:
        """Return the model of each device that this process sees."""
        name_of = getattr(self.module, "get_device_name", lambda index: self.type)
        return [name_of(index) for index in range(self.module.device_count())]

    def bind(self, placement: Placement, index: int | None) -> None:
        """Make this rank's own device the current one."""
        if index is not None:
            self.module.set_device(index)

    def flush(self) -> None:
        """Start the work that a lazy device has only recorded, as other ranks may be waiting for it."""

    def synchronize(self) -> None:
        """Wait for the work that is queued on the device."""
        indices = self.opened() if self.index is None else [self.index]
        if indices is None:
            self.module.synchronize()
        for index in indices or ():
            self.module.synchronize(index)

    def opened(self) -> list[int] | None:
        """Return the devices that this process works on, or None if torch cannot tell.

        Waiting for any other would take memory on it, on every rank.
        """
        has_context = getattr(sys.modules["torch"]._C, f"_{self.type}_hasPrimaryContext", None)
        is_open = has_context or getattr(self.module, "memory_reserved", None)
        return list(filter(is_open, range(self.module.device_count()))) if is_open else None

    def seed(self, seed: int, backends: dict[str, str]) -> None:
        """Seed the device's generators, and not the host's. `backends` are those of the group."""
        if hasattr(self.module, "manual_seed_all"):
            self.module.manual_seed_all(seed)

    def seed_in_use(self) -> int | None:
        """Return the seed of the current device's generator, or None if it is not told. It initialises nothing."""
        return int(self.module.initial_seed()) if self.is_in_use() and hasattr(self.module, "initial_seed") else None

    def generator_state(self) -> Any:
        """Return the state of the current device's generator, or None if its software does not tell it."""
        return self.module.get_rng_state() if hasattr(self.module, "get_rng_state") else None

    def restore_generator(self, state: Any) -> None:
        """Give the current device's generator a state from `generator_state`."""
        self.module.set_rng_state(state.cpu())

    def torch_device(self, index: int | None = None) -> Any:
        return import_extra("torch", "torch").device(self.type, index)


class Cpu(Accelerator):
    """The absence of an accelerator. There is nothing to choose or wait for, and torch need not be installed."""

    has_indices = False

    def load(self) -> None:
        pass

    def is_available(self) -> bool:
        return True

    def names(self) -> list[str]:
        return []

    def synchronize(self) -> None:
        pass
