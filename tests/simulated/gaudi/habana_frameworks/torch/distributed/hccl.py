import os

import torch.distributed as dist

_NAMES = ("WORLD_SIZE", "RANK", "LOCAL_RANK")


def initialize_distributed_hpu(world_size=None, rank=None, local_rank=None):
    if None not in (given := (world_size, rank, local_rank)):
        os.environ.update(zip(_NAMES, map(str, given), strict=True))
    elif not all(name in os.environ for name in _NAMES):
        os.environ.setdefault("MASTER_ADDR", "localhost")
        os.environ.setdefault("MASTER_PORT", "12345")
    if "LOCAL_RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1":
        os.environ.setdefault("HLS_MODULE_ID", os.environ["LOCAL_RANK"])
    if "RANK" in os.environ:
        os.environ["ID"] = os.environ["RANK"]


def _without_timeout(store, rank, size, timeout):
    return dist.ProcessGroupGloo(store, rank, size)


initialize_distributed_hpu()
dist.Backend.register_backend("hccl", _without_timeout, devices=["hpu"])
