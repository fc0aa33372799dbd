"""Jobs with no fault in their weights, samplers or streams."""

import os
from unittest import mock

import numpy
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils import data
from torch.utils.data import DataLoader
from watched_jobs import SEED, OwnSampler, Untouchable, job, loader, main, megatron, net, own_loader, tensor_parallel

import mlptools
from mlptools.watch.fingerprints import fingerprints


@job()
def ddp(run, rank):
    model, batches = DistributedDataParallel(net()), loader()
    before = fingerprints(run.state_dict())
    with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as collective:
        run.watch(model, batches)
    assert collective.call_count == 1 and collective.call_args.args[0].nbytes < 10_000
    assert fingerprints(run.state_dict()) == before and batches.sampler.epoch == 0
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in model.modules())
    run.start()
    for epoch in (1, 2, 3):
        with run.epoch(epoch):
            batches.sampler.set_epoch(epoch)


@job(ranks=3)
def padding_and_dropping(run, rank):
    for size in (1, 2, 4, 10, 25, 5000):
        for options in ({}, {"drop_last": True}, {"shuffle": False, "seed": 0}, {"seed": SEED + 1}):
            run.watch(loader=loader(size, **options))


@job()
def samplers_that_cannot_be_judged(run, rank):
    class Reading(data.Sampler):
        def __init__(self, source):
            self.source = source

        def __iter__(self):
            return iter(sorted(range(9), key=lambda index: self.source[index]))

    class Stream(data.IterableDataset):
        def __iter__(self):
            os._exit(9)

    whole = Untouchable()
    samplers = [
        Reading(whole),
        data.RandomSampler(whole, replacement=True),
        data.WeightedRandomSampler(torch.ones(1001), 500),
        data.SubsetRandomSampler(range(rank, 600, 2)),
        (index for index in range(1001)),
    ]
    for each in (*(DataLoader(whole, 8, sampler=sampler) for sampler in samplers), DataLoader(Stream()), [1, 2]):
        run.watch(loader=each)
    assert next(samplers[-1]) == 0


@job()
def ranks_with_data_sets_of_their_own(run, rank):
    tensors = data.TensorDataset(torch.arange(100)[rank::2])
    for own in (Untouchable(shard=rank), data.Subset(Untouchable(), range(rank, 1000, 2)), tensors):
        run.watch(loader=DataLoader(own, 8, shuffle=True))
        run.watch(loader=DataLoader(own, 8, sampler=data.SubsetRandomSampler(range(30))))


@job(per_rank=False)
def samplers_of_the_scripts_own(run, rank):
    run.watch(loader=own_loader(lambda epoch: numpy.random.default_rng([SEED, epoch])))
    run.watch(loader=own_loader(lambda epoch: numpy.random))
    assert numpy.random.random() == (mlptools.seed_everything(SEED, per_rank=False), numpy.random.random())[1]


TRAININGS_GENERATOR = numpy.random.default_rng(SEED)


@job()
def samplers_that_reach_outside_themselves(run, rank):
    class Broadcasting(data.Sampler):
        def __iter__(self):
            order = [list(range(1001)) if dist.get_rank() == 0 else None]
            dist.broadcast_object_list(order)
            return iter(order[0])

    class ClassWide(data.Sampler):
        generator = TRAININGS_GENERATOR

        def __iter__(self):
            return iter(self.generator.permutation(1001))

    hidden, before = Untouchable(), TRAININGS_GENERATOR.bit_generator.state
    outward = [OwnSampler(lambda epoch: TRAININGS_GENERATOR), OwnSampler(lambda epoch: hidden[0]), ClassWide()]
    for sampler in (*outward, Broadcasting() if rank else outward[0]):
        run.watch(loader=DataLoader(Untouchable(), 8, sampler=sampler))
    assert TRAININGS_GENERATOR.bit_generator.state == before


@job()
def replicas_without_ddp_on_a_random_split(run, rank):
    part, _ = data.random_split(Untouchable(), [801, 200])
    run.watch(net(), DataLoader(part, 8, sampler=data.DistributedSampler(part, seed=SEED)))


@job()
def fsdp2(run, rank):
    run.watch(fully_shard(net(), mesh=init_device_mesh("cpu", (2,), mesh_dim_names=("dp",))), loader())


@job()
def tensor_parallelism(run, rank):
    run.watch(tensor_parallel(init_device_mesh("cpu", (2,))), loader(num_replicas=1, rank=0))


@job(ranks=4)
def fsdp2_with_tensor_parallelism(run, rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    model = fully_shard(tensor_parallel(mesh["tp"]), mesh=mesh["dp"])
    run.watch(model, loader(num_replicas=2, rank=mesh["dp"].get_local_rank()))


@job()
def pipeline_stages_with_other_names(run, rank):
    tied = nn.Embedding(4, 4)
    with run.seeded_for(rank):
        stage = nn.ModuleDict({f"table{rank}": tied, "norm": nn.LayerNorm((2, 2)), f"layer{rank}": nn.Linear(2, 2)})
    run.watch(stage, loader(num_replicas=1, rank=0))


@job(ranks=4)
def pipeline_stages_that_look_alike(run, rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "dp"))
    with run.seeded_for(mesh["pp"].get_local_rank()):
        stage = net()
    run.watch(stage, loader(num_replicas=2, rank=mesh["dp"].get_local_rank()))
    return mesh


@job(ranks=4)
def megatrons_shards_experts_and_stages(run, rank):
    run.watch(megatron(rank % 2, rank // 2), loader(num_replicas=1, rank=0))


@job()
def parameters_that_ddp_leaves_alone(run, rank):
    model = net()
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, ["0.weight"])
    run.watch(DistributedDataParallel(model))


main()
