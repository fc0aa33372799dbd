import types

import torch

calls = []


def _synchronize():  # takes no argument, unlike CUDA's
    calls.append("synchronize")


def _manual_seed_all(seed):
    calls.append("manual_seed_all")
    assert 0 <= seed < 2**31


torch.hpu = types.SimpleNamespace(
    is_available=lambda: True, is_initialized=lambda: True, synchronize=_synchronize, manual_seed_all=_manual_seed_all
)

from . import core  # noqa: E402, F401
from .distributed import hccl  # noqa: E402, F401
