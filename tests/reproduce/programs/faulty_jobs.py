"""Jobs with a fault in their weights, samplers or streams."""

import os

import torch
import torch.distributed as dist
from loguru import logger
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils import data
from torch.utils.data import DataLoader, DistributedSampler
from watched_jobs import SEED, Untouchable, job, loader, main, megatron, net, tensor_parallel

import mlptools


@job(per_rank=True)
def no_ddp(run, rank):
    run.watch(net())


@job(per_rank=False)
def one_bit_in_a_large_weight(run, rank):
    model = nn.Sequential(nn.Linear(2, 2), nn.Embedding(2**20, 5))
    model[1].weight.data.view(torch.int32)[-7, 3] ^= rank
    run.watch(model)


@job(per_rank=True)
def tensor_parallelism_with_own_streams(run, rank):
    model = tensor_parallel(init_device_mesh("cpu", (2,)))
    run.watch(model)
    run.start()


@job(per_rank=True)
def hsdp_with_own_streams(run, rank):
    model = fully_shard(net(), mesh=init_device_mesh("cpu", (2, 1), mesh_dim_names=("r", "s")))
    run.watch(model)
    run.start()


@job(ranks=4)
def twin_stages_that_look_alike(run, rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "dp"))
    run.watch(net())
    return mesh


@job()
def twin_stages_with_other_names(run, rank):
    run.watch(nn.ModuleDict({"norm": nn.LayerNorm((2, 2)), f"layer{rank}": nn.Linear(4, 4)}))


@job()
def twin_stages_of_torchs_pipelining(run, rank):
    from torch.distributed.pipelining import PipelineStage

    stage = PipelineStage(net(), rank, 2, torch.device("cpu"))
    run.watch(stage.submod)


@job()
def twin_shards_of_a_dtensor(run, rank):
    model, mesh = nn.Module(), init_device_mesh("cpu", (2,))
    model.weight = nn.Parameter(DTensor.from_local(torch.randn(4, 4), mesh, [Shard(0)]))
    run.watch(model)


@job()
def twin_shards_of_megatron(run, rank):
    model = megatron(rank, 0)
    model[0][1].weight.data = torch.randn(8, 8)
    run.watch(model)


@job()
def a_shuffle_with_the_streams_of_training(run, rank):
    run.watch(loader=DataLoader(Untouchable(), 8, sampler=data.RandomSampler(Untouchable(), num_samples=500)))


@job(ranks=4)
def megatrons_second_stage_split(run, rank):
    model = megatron(rank % 2, rank // 2)
    model[0][0].weight.data += rank == 3
    run.watch(model)


@job()
def a_seed_for_each_rank(run, rank):
    run.watch(loader=loader(50_000, seed=SEED + rank))


@job()
def no_distributed_sampler(run, rank):
    run.watch(DistributedDataParallel(net()), DataLoader(list(range(10)), 8, shuffle=True))


@job(per_rank=False)
def every_rank_takes_rank_0s_part(run, rank):
    run.watch(DistributedDataParallel(net()), loader(rank=0))


@job(per_rank=True)
def a_random_split_on_each_rank(run, rank):
    part, _ = data.random_split(Untouchable(), [801, 200])
    run.watch(loader=DataLoader(part, 8, sampler=DistributedSampler(part, seed=SEED)))


@job()
def too_many_replicas(run, rank):
    run.watch(loader=loader(num_replicas=4))


@job()
def torchs_default_seed_and_no_set_epoch(run, rank):
    batches = loader(seed=0)
    run.watch(loader=batches)
    run.watch(loader=loader(shuffle=False))  # the evaluation's
    run.start()
    for epoch in (1, 2, 3):
        with run.epoch(epoch):
            pass


@job()
def a_data_set_too_large_to_list(run, rank):
    run.watch(loader=loader(10**10, seed=77))


@job()
def a_sampler_of_the_scripts_own_with_a_typed_seed_and_no_set_epoch(run, rank):
    class Own(DistributedSampler):
        def __iter__(self):
            os._exit(9)

    batches = DataLoader(Untouchable(), 8, sampler=Own(Untouchable(), seed=42))
    run.watch(loader=batches)
    run.start()
    for number in (1, 2):
        with run.epoch(number):
            pass


@job(ranks=1)
def an_unseeded_generator(run, rank):
    run.watch(loader=DataLoader(Untouchable(), shuffle=True, generator=torch.Generator()))


@job(check="strict")
def strict(run, rank):
    try:
        run.watch(loader=loader(seed=0 if rank else SEED, shuffle=bool(rank)))
    except mlptools.DoomedRunError as error:
        raised = [None, None]
        dist.all_gather_object(raised, str(error))
        logger.info(raised[0] if raised[0] == raised[1] else "the ranks disagree")
        raise SystemExit from None


main()
