"""The parts of torch_xla 2.8 that a job meets. As there, torch gets no device module and names no accelerator."""

import types

import hardware

from .core import xla_model  # noqa: F401
from .distributed import xla_backend  # noqa: F401

_XLAC = types.SimpleNamespace(_xla_runtime_is_initialized=lambda: bool(hardware.opened()))
sync = hardware.launch
manual_seed = hardware.seed_all
