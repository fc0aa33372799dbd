"""A watched job whose ranks divide the work in the way that is named: python divided.py WAY [same-data] [noise]

It forks its own ranks. With "noise", the last rank's gradients are spoilt at step 2.
"""

import os
import random
import sys
import types

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

import mlptools

WAY, *OPTIONS = sys.argv[1:]
RANKS = 4 if WAY.endswith("_of_4") else 2


def net():
    return nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))


def job(model, **changes):
    """Return the job's parts. `replica` chooses the data, `backward` makes the gradients, and `after` follows a step."""
    parts = {"replica": dist.get_rank(), "backward": lambda batch: model(batch).square().mean().backward()}
    return types.SimpleNamespace(model=model, **(parts | {"after": lambda: None, "optimizer": None} | changes))


def averaged(tensors):
    for each in tensors:
        dist.all_reduce(each)
        each /= RANKS


def sharing(model, weights):
    return lambda batch: (model(batch).square().mean().backward(), averaged(each.grad for each in weights))


def ddp(rank):
    return job(DistributedDataParallel(net()))


def ddp_that_stops_sharing(rank):
    model, calls = DistributedDataParallel(net()), iter(range(99))
    return job(model, backward=lambda batch: (model.module if next(calls) >= 2 else model)(batch).sum().backward())


def never_wrapped(rank):
    return job(net())


def warm_up(model, rank):
    model(torch.ones(8) + rank).sum().backward()
    torch.optim.SGD(model.parameters()).step()
    return model


def never_wrapped_and_warmed_up(rank):
    return job(warm_up(net(), rank))


def a_warm_up_on_a_model_of_its_own(rank):
    warm_up(net(), rank)
    return ddp(rank)


def uneven_batches(rank):
    def backward(batch):
        with model.join():
            for _ in range(rank):
                model(batch).sum().backward()
                optimizer.step()
        model(batch).sum().backward()

    optimizer = torch.optim.SGD((model := DistributedDataParallel(net())).parameters())
    return job(model, optimizer=optimizer, backward=backward)


def shared_by_hand(rank):
    return job(model := net(), backward=sharing(model, list(model.parameters())))


def one_gradient_forgotten(rank):
    return job(model := net(), backward=sharing(model, list(model.parameters())[:-1]))


def weights_averaged_after_each_step(rank):
    return job(model := net(), after=lambda: averaged(each.data for each in model.parameters()))


def sharded_optimizer(rank):
    from torch.distributed.optim import ZeroRedundancyOptimizer

    model = DistributedDataParallel(net())
    return job(model, optimizer=ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1))


def fsdp2(rank):
    return job(fully_shard(net(), mesh=init_device_mesh("cpu", (2,))))


def hsdp_of_4(rank):
    return job(fully_shard(net(), mesh=init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp_replicate", "dp_shard"))))


def tensor_parallel(rank, mesh=None):
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    return job(parallelize_module(net(), mesh or init_device_mesh("cpu", (2,)), plan), replica=0)


def fsdp2_with_tensor_parallelism_of_4(rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    return job(fully_shard(tensor_parallel(rank, mesh["tp"]).model, mesh=mesh["dp"]), replica=rank // 2)


def shards_by_hand(rank):
    layer = nn.Linear(8, 4)
    layer.weight.data, layer.bias.data = torch.randn(8, 8).chunk(2)[rank].clone(), torch.zeros(4)
    return job(layer, replica=0)


def twin_stages_by_hand(rank):
    def backward(batch):
        if rank == 0:
            dist.send((output := stage(batch)).detach(), 1)
            dist.recv(gradient := torch.empty(4, 8), 1)
            output.backward(gradient)
        else:
            dist.recv(batch, 0)
            stage(batch.requires_grad_()).square().mean().backward()
            dist.send(batch.grad, 0)

    return job(stage := net(), backward=backward, replica=0)


def twin_stages_of_torch(rank):
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

    schedule = ScheduleGPipe(PipelineStage(stage := net(), rank, 2, torch.device("cpu")), 2, nn.functional.mse_loss)
    return job(stage, backward=lambda batch: schedule.step(target=batch) if rank else schedule.step(batch), replica=0)


def experts_that_ddp_leaves_alone(rank):
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model := net(), ["2.weight", "2.bias"])
    return job(DistributedDataParallel(model))


def experts_by_name(rank):
    model = nn.Sequential()
    model.trunk, model.expert = nn.Linear(8, 8), nn.Linear(8, 8)
    return job(model, backward=sharing(model, list(model.trunk.parameters())))


def be_rank(rank):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS), LOCAL_WORLD_SIZE=str(RANKS))
    mlptools.setup_dist(device="cpu")
    with mlptools.Run("toy", check="off") as run:
        parts = globals()[WAY](rank)
        optimizer = parts.optimizer or torch.optim.SGD(parts.model.parameters(), lr=0.1, foreach=False)
        data = torch.Generator().manual_seed(run.seed + (0 if "same-data" in OPTIONS else parts.replica))
        run.watch(parts.model)
        run.start()
        for step in range(4):
            optimizer.zero_grad()
            parts.backward(torch.randn(4, 8, generator=data))
            if "noise" in OPTIONS and (rank, step) == (RANKS - 1, 2):
                list(parts.model.parameters())[-2].grad.mul_(1 + random.SystemRandom().random())
            optimizer.step()
            parts.after()
        run.stop()
    mlptools.cleanup_dist()


torch.multiprocessing.start_processes(be_rank, (), RANKS, start_method="fork")
