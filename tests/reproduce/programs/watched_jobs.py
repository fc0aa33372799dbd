"""What the programs of watched jobs share: their parts, and `main`, which runs the jobs that the arguments name, or all.

Each job runs on ranks that are forked for it alone, which write what mlptools said to NAME-RANK.json.
"""

import gc
import importlib
import json
import os
import sys
import types
from pathlib import Path

import torch
import torch.distributed as dist
from loguru import logger
from torch import nn
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils import data
from torch.utils.data import DataLoader, DistributedSampler

import mlptools

SEED = 987654321
JOBS = {}


def job(ranks=2, **options):
    """Register a job, with the options of its Run."""
    return lambda function: JOBS.setdefault(function.__name__, (function, ranks, options))


class Untouchable(data.Dataset):
    def __init__(self, size=1001, shard=0):
        self.size, self.shard = size, shard

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        os._exit(9)  # which nothing can catch


class OwnSampler(data.Sampler):
    """Shuffles with what `generator_for(epoch)` returns, and takes this rank's part."""

    def __init__(self, generator_for):
        self.generator_for, self.epoch, self.shuffle = generator_for, 0, True

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(self.generator_for(self.epoch).permutation(1001)[dist.get_rank() :: dist.get_world_size()])


def net():
    return nn.Sequential(nn.Embedding(8, 8), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))


def tensor_parallel(mesh):
    return parallelize_module(net(), mesh, {"1": ColwiseParallel(), "3": RowwiseParallel()})


def loader(size=1001, **options):
    return DataLoader(Untouchable(size), 8, sampler=DistributedSampler(Untouchable(size), **({"seed": SEED} | options)))


def own_loader(generator_for):
    return DataLoader(Untouchable(), 8, sampler=OwnSampler(generator_for))


def megatron(tensor_rank, stage):
    """Return a stage as Megatron-Core builds it, and stand in for its parallel_state."""
    sys.modules["megatron.core.parallel_state"] = types.SimpleNamespace(
        model_parallel_is_initialized=lambda: True,
        get_tensor_model_parallel_rank=lambda: tensor_rank,
        get_pipeline_model_parallel_rank=lambda: stage,
    )
    torch.manual_seed(stage)
    model = net()
    model[1].weight.tensor_model_parallel, model[3].weight.allreduce = True, False
    model[1].weight.data += tensor_rank
    model[3].weight.data += dist.get_rank()
    mlptools.seed_everything(SEED, per_rank=False)
    return [model]


def _be_rank(rank, name):
    function, ranks, options = JOBS[name]
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=str(ranks))
    said = []
    logger.add(lambda message: said.append(message.record["message"].strip()))
    mlptools.setup_dist(device="cpu")
    try:
        with mlptools.Run("llama31_8b", seed=SEED, log_file=f"{name}.log", **({"check": "off"} | options)) as run:
            kept = function(run, rank)  # noqa: F841
            if run.state.phase == "init":
                run.start()
            if run.state.phase == "running":
                run.stop()
    finally:
        Path(f"{name}-{rank}.json").write_text(json.dumps([each for each in said if "ended without" not in each]))
    mlptools.cleanup_dist()


def main():
    for module in ("torch._dynamo", "mlptools.run.run", "mlptools.watch.watch"):
        importlib.import_module(module)  # once, and not in every rank
    gc.freeze()  # or each rank's collector would copy all of this process's memory
    for name in sys.argv[1:] or JOBS:
        torch.multiprocessing.start_processes(_be_rank, (name,), JOBS[name][1], start_method="fork")
