"""Jobs with and without faults in their weights, samplers and streams: python watched_jobs.py NAME,...

Each runs on ranks that are forked for it alone, which write what mlptools said to NAME-RANK.json.
"""

import json
import os
import random
import sys
import types
from pathlib import Path
from unittest import mock

import numpy
import torch
import torch.distributed as dist
from loguru import logger
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.utils import data
from torch.utils.data import DataLoader, DistributedSampler

import mlptools
from mlptools.reproduce.fingerprints import fingerprints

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


def accelerated(seedable, size=1001, **options):
    import accelerate

    options["use_seedable_sampler"] = seedable
    if hasattr(accelerate, "DataLoaderConfiguration"):
        options = {"dataloader_config": accelerate.DataLoaderConfiguration(**options)}
    return accelerate.Accelerator(cpu=True, **options).prepare(DataLoader(range(size), 8, shuffle=True))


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


# Sound jobs.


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
def fsdp2(run, rank):
    run.watch(fully_shard(net(), mesh=init_device_mesh("cpu", (2,), mesh_dim_names=("dp",))), loader())


@job(per_rank=False)
def tensor_parallelism(run, rank):
    run.watch(tensor_parallel(init_device_mesh("cpu", (2,))), loader(num_replicas=1, rank=0))


@job(ranks=4)
def fsdp2_with_tensor_parallelism(run, rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    mlptools.seed_everything(run.seed, stream=mesh["dp"].get_local_rank())
    model = fully_shard(tensor_parallel(mesh["tp"]), mesh=mesh["dp"])
    run.watch(model, loader(num_replicas=2, rank=mesh["dp"].get_local_rank()))


@job()
def pipeline_stages_with_other_names(run, rank):
    run.watch(nn.ModuleDict({f"layer{rank}": nn.Linear(2, 2)}), loader(num_replicas=1, rank=0))


@job()
def pipeline_stages_that_look_alike(run, rank):
    mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("pp",))
    run.watch(net(), loader(num_replicas=1, rank=0))
    return mesh


@job(ranks=4)
def megatrons_shards_experts_and_stages(run, rank):
    run.watch(megatron(rank % 2, rank // 2), loader(num_replicas=1, rank=0))


@job()
def parameters_that_ddp_leaves_alone(run, rank):
    model = net()
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, ["0.weight"])
    run.watch(DistributedDataParallel(model))


@job()
def accelerates_usual_sampler(run, rank):
    for size in (5, 10, 1001):
        for options in ({}, {"even_batches": False}, {"split_batches": True}, {"dispatch_batches": True}):
            run.watch(loader=accelerated(False, size, **options))


@job()
def accelerates_seedable_sampler_with_a_data_seed(run, rank):
    from accelerate.data_loader import SeedableRandomSampler

    original = SeedableRandomSampler.__init__
    run.watch(loader=accelerated(True, data_seed=run.seed))
    run.start()
    run.stop()
    run.close()
    assert SeedableRandomSampler.__init__ is original


# Faulty jobs.


@job()
def no_ddp(run, rank):
    run.watch(net())


@job(per_rank=False)
def one_bit_in_a_large_weight(run, rank):
    model = nn.Sequential(nn.Linear(2, 2), nn.Embedding(2**20, 5))
    model[1].weight.data.view(torch.int32)[-7, 3] ^= rank
    run.watch(model)


@job()
def tensor_parallelism_with_own_streams(run, rank):
    model = tensor_parallel(init_device_mesh("cpu", (2,)))
    run.watch(model)
    run.start()


@job()
def hsdp_with_own_streams(run, rank):
    model = fully_shard(net(), mesh=init_device_mesh("cpu", (2, 1), mesh_dim_names=("r", "s")))
    run.watch(model)
    run.start()


@job()
def a_named_mesh_alone(run, rank):
    mesh = init_device_mesh("cpu", (1, 2), mesh_dim_names=("dp", "tp"))
    run.start()
    return mesh


@job(ranks=4)
def megatrons_second_stage_split(run, rank):
    model = megatron(rank % 2, rank // 2)
    model[0][0].weight.data += rank == 3
    run.watch(model)


@job()
def seedable_sampler_before_the_clock(run, rank):
    batches = accelerated(True)
    run.watch(loader=batches)
    run.start()


@job()
def seedable_sampler_on_the_clock(run, rank):
    import accelerate  # noqa: F401

    run.start()
    accelerated(True)
    accelerated(True)


@job()
def a_seed_for_each_rank(run, rank):
    run.watch(loader=loader(50_000, seed=SEED + rank))


@job()
def no_distributed_sampler(run, rank):
    run.watch(DistributedDataParallel(net()), DataLoader(list(range(10)), 8, shuffle=True))


@job(per_rank=False)
def every_rank_takes_rank_0s_part(run, rank):
    run.watch(DistributedDataParallel(net()), loader(rank=0))


@job()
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


@job(ranks=1)
def an_unseeded_generator(run, rank):
    run.watch(loader=DataLoader(Untouchable(), shuffle=True, generator=torch.Generator()))


@job(ranks=1)
def a_new_generator_for_each_epoch(run, rank):
    run.watch(loader=own_loader(lambda epoch: numpy.random.default_rng(random.SystemRandom().getrandbits(64))))


@job()
def a_sampler_that_ignores_the_epoch(run, rank):
    run.watch(loader=own_loader(lambda epoch: numpy.random.default_rng(SEED)))


@job(check="strict")
def strict(run, rank):
    try:
        run.watch(loader=loader(seed=0 if rank else SEED, shuffle=bool(rank)))
    except mlptools.DoomedRunError as error:
        raised = [None, None]
        dist.all_gather_object(raised, str(error))
        logger.info(raised[0] if raised[0] == raised[1] else "the ranks disagree")
        raise SystemExit from None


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


if __name__ == "__main__":
    for name in sys.argv[1].split(","):
        torch.multiprocessing.start_processes(_be_rank, (name,), JOBS[name][1], start_method="fork")
