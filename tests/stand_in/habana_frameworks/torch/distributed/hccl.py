import os

import torch.distributed as dist

from .. import calls


def initialize_distributed_hpu(world_size=None, rank=None, local_rank=None):
    calls.append(("initialize", world_size, rank, local_rank))


def _over_gloo(store, rank, size, timeout):
    return dist.ProcessGroupGloo(store, rank, size, timeout)


dist.Backend.register_backend("hccl", _over_gloo, devices=["cpu"])
os.environ.setdefault("MASTER_ADDR", "localhost")
os.environ.setdefault("MASTER_PORT", "12345")
