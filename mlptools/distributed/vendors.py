"""The devices that need more than torch's device module says, above all because their graphs are lazy."""

import importlib
import sys
from typing import Any

from mlptools.distributed.accelerator import Accelerator
from mlptools.distributed.placement import Placement
from mlptools.errors import DistError, import_extra


class Vendor(Accelerator):
    """A device whose software is a `package` of its own, and of which a process has exactly one."""

    package: str
    title: str
    has_indices = False

    def is_loaded(self) -> bool:
        return self.package in sys.modules

    def load(self) -> None:
        import_extra("torch", "torch")
        try:
            self._part()
        except Exception as error:  # Habana's also raises AssertionError and OSError
            raise DistError(f"{self.title} cannot be imported, so there is no {self.type}: {error!r}") from None

    def _part(self, name: str = "") -> Any:
        return importlib.import_module(f"{self.package}.{name}" if name else self.package)


class Gaudi(Vendor):
    """Intel Gaudi, which torch calls hpu."""

    package, title = "habana_frameworks.torch", "Habana's PyTorch bridge"
    backend = "hccl"
    seed_bits = 31  # int64 is stored as int32 in lazy mode
    heeds_timeout = False

    def names(self) -> list[str]:
        return ["Gaudi"] * int(self.module.device_count())  # asking for the model would acquire a card

    def bind(self, placement: Placement, index: int | None) -> None:
        if placement.local_rank is not None:  # it heeds its arguments only when it gets all three
            self._part("distributed.hccl").initialize_distributed_hpu(
                world_size=placement.world_size, rank=placement.rank, local_rank=placement.local_rank
            )

    def flush(self) -> None:
        self._part("core").mark_step()

    def synchronize(self) -> None:
        self.flush()
        self.module.synchronize()

    def seed(self, seed: int, backends: dict[str, str]) -> None:
        # Beside another backend's group, an idle card keeps the seed that the bridge took from torch.manual_seed.
        if not backends or self.backend in backends.values() or self.is_in_use():
            self.module.manual_seed_all(seed % 2**self.seed_bits)


class Xla(Vendor):
    """A TPU or another device of torch_xla, for which torch has no device module."""

    package = title = "torch_xla"
    backend = "xla"
    heeds_timeout = has_barrier = False

    def is_available(self) -> bool:
        return True

    def is_in_use(self) -> bool:
        return bool(self._part()._XLAC._xla_runtime_is_initialized())

    def bind(self, placement: Placement, index: int | None) -> None:
        self._part("distributed.xla_backend")  # which registers the backend
        if (placement.local_size or 1) > 1 and not self.is_in_use():  # as init_method="xla://" does
            self._part("_internal.pjrt").initialize_multiprocess(placement.local_rank, placement.local_size)

    def flush(self) -> None:
        self._part().sync()

    def synchronize(self) -> None:
        self.flush()
        self._part("core.xla_model").wait_device_ops()

    def seed(self, seed: int, backends: dict[str, str]) -> None:
        self._part().manual_seed(seed)

    def seed_in_use(self) -> int | None:
        return None  # its state is a seed, which changes with each step

    def generator_state(self) -> Any:
        return self._part("core.xla_model").get_rng_state()

    def restore_generator(self, state: Any) -> None:
        self._part("core.xla_model").set_rng_state(state)


VENDORS: dict[str, type[Accelerator]] = {"hpu": Gaudi, "xla": Xla}
