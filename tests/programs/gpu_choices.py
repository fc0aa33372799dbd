"""Four ranks go through the ways in which scripts choose a GPU, on the stand-in, and print what happened as JSON."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from gpus import BACKENDS, Gpus

import mlptools

KIND, RANKS = sys.argv[1], 4
CHOICES = {
    "nothing": lambda gpus, rank: None,
    "only asked": lambda gpus, rank: gpus.get_device_name(),
    "in order": lambda gpus, rank: gpus.set_device(rank),
    "reversed": lambda gpus, rank: gpus.set_device(3 - rank),
    "tensors only": lambda gpus, rank: torch.zeros(1).to(f"{KIND}:{rank}"),
}


def own_group(name, rank, backend=BACKENDS[KIND], **options):
    dist.init_process_group(backend, store=dist.FileStore(name, RANKS), rank=rank, world_size=RANKS, **options)


def observe(gpus, rank, device=None):
    gpus.tensors.clear()
    before = gpus.current
    mlptools.barrier(device)
    assert mlptools.broadcast_seeds(2**64 - 1 - rank, device) == 2**64 - 1 and gpus.current == before
    (tensor,) = set(gpus.tensors)
    return {"current": gpus.current, "tensor": tensor, "barrier": gpus.barriers[0], "opened": sorted(gpus.contexts)}


def situations(rank):
    for name, choose in CHOICES.items():
        choose(gpus := Gpus(KIND, RANKS), rank)
        device = mlptools.setup_dist(rank, RANKS)
        yield f"setup_dist, {name}", observe(gpus, rank) | {"returned": str(device)}

        choose(gpus := Gpus(KIND, RANKS), rank)
        own_group(f"{name}.store", rank)
        yield f"own group, {name}", observe(gpus, rank)

        choose(gpus := Gpus(KIND, RANKS), rank)
        own_group(f"{name}.kept.store", rank)
        yield f"kept group, {name}", {"returned": str(mlptools.setup_dist(device=KIND)), "current": gpus.current}

    gpus = Gpus(KIND, RANKS)
    own_group("bound.store", rank, device_id=torch.device(KIND, 3 - rank))
    yield "bound", observe(gpus, rank, KIND) | {"returned": str(mlptools.setup_dist()), "waited": gpus.synchronized}

    gpus = Gpus(KIND, RANKS)
    own_group("named.store", rank)
    yield "named", observe(gpus, rank, 3 - rank)

    (gpus := Gpus(KIND, RANKS)).set_device(3 - rank)
    own_group("gloo.store", rank, "gloo")
    yield "gloo", observe(gpus, rank, 3 - rank)


def run_rank(rank):
    if sys.argv[2] == "torchrun":
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="4", LOCAL_WORLD_SIZE="4")
    seen = {}
    for name, facts in situations(rank):
        seen[name] = facts
        dist.barrier()
        mlptools.cleanup_dist()
    Path(f"{rank}.json").write_text(json.dumps(seen))


torch.multiprocessing.start_processes(run_rank, nprocs=RANKS, start_method="fork")
print(json.dumps([json.loads(Path(f"{rank}.json").read_text()) for rank in range(RANKS)]))
