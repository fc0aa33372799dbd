"""The parts of Habana's PyTorch bridge 1.19 that a job meets, in lazy mode, with their side effects."""

import os

import torch
import torch.distributed as dist

from . import core, hpu  # noqa: F401
from .distributed import hccl  # noqa: F401

torch._register_device_module("hpu", hpu)
_init_process_group = dist.init_process_group


def _init_as_migrated(backend, init_method=None, timeout=None, world_size=-1, rank=-1, store=None):
    _init_process_group(backend.replace("nccl", "hccl"), init_method, timeout, world_size, rank, store)


if os.environ.get("PT_HPU_GPU_MIGRATION") == "1":
    torch.cuda.is_available, torch.cuda.is_initialized = hpu.is_available, hpu.is_initialized
    dist.init_process_group = _init_as_migrated
