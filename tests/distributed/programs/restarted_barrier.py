"""Misses a timed barrier in torchrun's first attempt, and passes it in the second."""

import os
import time

import torch.distributed as dist

import mlptools

attempt, rank = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), int(os.environ["RANK"])
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
# gloo needs keys of its own for each attempt; the barrier gets the store that outlives them.
dist.init_process_group("gloo", store=dist.PrefixStore(str(attempt), store), rank=rank, world_size=2)
dist.distributed_c10d._get_default_store = lambda: store
if attempt == 0 and rank == 1:
    time.sleep(1000)
mlptools.barrier(timeout=60 if attempt else 1)
print("passed", attempt)
