"""Jobs that pass no option for their streams. Each function is one rank's part, and asserts what must hold."""

import io
import random
import sys
import types

import numpy
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.data import DataLoader, DistributedSampler, random_split

import mlptools
from mlptools.integrations.own_streams import OwnStreams

SHARED, OWN = [0, 0], [0, 1]


def new_run(**options):
    return mlptools.Run("llama31_8b", check="off", log_file="run.log", **options)


def everyones(value):
    dist.all_gather_object(found := [None] * dist.get_world_size(), value)
    return found


def pattern(value):
    """Return, for each rank, the lowest rank that has the same value."""
    return [found.index(each) for found in [everyones(value)] for each in found]


def draws():
    return [random.random(), numpy.random.rand(), torch.rand(()).item()]


def patterns():
    return [pattern(each) for each in draws()]


class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return torch.tensor(draws())


def workers_noise():
    return next(
        iter(DataLoader(Noise(), num_workers=1, worker_init_fn=mlptools.seed_worker, multiprocessing_context="fork"))
    ).tolist()


def net():
    return nn.Sequential(nn.Linear(1, 16), nn.ReLU(), nn.Linear(16, 64), nn.Dropout(0.5))


def tensor_parallel(model, mesh):
    return parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def parallelised(way):
    """Return the model, and for each rank the lowest one of its replica."""
    if way == "DDP":
        return nn.parallel.DistributedDataParallel(net()), [0, 1, 2, 3]
    if way == "FSDP2":
        return fully_shard(net(), mesh=init_device_mesh("cpu", (4,))), [0, 1, 2, 3]
    if way == "HSDP":
        return fully_shard(net(), mesh=init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "model"))), [0, 1, 2, 3]
    if way == "tensor parallelism on a mesh without names":
        return tensor_parallel(net(), init_device_mesh("cpu", (4,))), [0, 0, 0, 0]
    if way == "tensor parallelism on ranks that are not neighbours":
        mesh = DeviceMesh("cpu", [[0, 2], [1, 3]], mesh_dim_names=("dp", "tp"))
        return tensor_parallel(net(), mesh["tp"]), [0, 1, 0, 1]
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("x", "y"))
    return fully_shard(tensor_parallel(net(), mesh["y"]), mesh=mesh["x"]), [0, 0, 2, 2]


def train(way):
    mlptools.setup_dist(device="cpu")
    with new_run() as run:
        model, replicas = parallelised(way)
        weights = [each.full_tensor() if isinstance(each, DTensor) else each for each in model.parameters()]
        assert pattern([each.tolist() for each in weights]) == [0] * 4
        run.watch(model)
        run.start()
        # In torch 2.6, FSDP2 shards on the CPU but cannot run there. The layer with the dropout can.
        can_run = "SDP" not in way or hasattr(torch.cpu.Stream, "record_event")
        training, validation = random_split(range(100), [80, 20])
        leaders = sorted(set(replicas))
        sampler = DistributedSampler(training, len(leaders), leaders.index(replicas[dist.get_rank()]), seed=run.seed)
        seen = []
        with run.epoch(1):
            for batch in DataLoader(training, 20, sampler=sampler):
                output = model(batch[:, None].float()) if can_run else model[-1](torch.ones(64, requires_grad=True))
                output.sum().backward()
                seen += batch.tolist()
                assert pattern((output == 0).tolist()) == replicas
            assert patterns() == [replicas] * 3 and pattern(workers_noise()) == replicas
        trained = [sample for rank, own in enumerate(everyones(seen)) if rank in leaders for sample in own]
        assert sorted(trained + list(validation)) == list(range(100))
        run.stop(False)


def use_accelerates_sampler(is_seedable):
    import accelerate

    mlptools.setup_dist(device="cpu")
    with new_run() as run:  # importing it changes nothing
        run.start()
        run.advance(8)
        assert patterns() == [OWN] * 3
        run.stop(False)
    options = {"use_seedable_sampler": is_seedable}
    if hasattr(accelerate, "DataLoaderConfiguration"):
        options = {"dataloader_config": accelerate.DataLoaderConfiguration(**options)}
    accelerator = accelerate.Accelerator(cpu=True, **options)
    with new_run() as run:
        run.start()
        on_the_clock = accelerator.prepare(DataLoader(range(96), 8, shuffle=True))
        with run.block(samples_count=0):
            in_training = accelerator.prepare(DataLoader(range(96), 8, shuffle=True))
            for loader in (on_the_clock, on_the_clock, in_training):
                first, second = everyones(torch.cat(list(loader)).tolist())
                assert sorted(first + second) == list(range(96)) and first != sorted(first)
            assert patterns() == [OWN, OWN, SHARED if accelerate.__version__.startswith("0.2") else OWN]
        run.stop(False)


def change_over_at_each_sign_of_training():
    mlptools.setup_dist(device="cpu")
    for begin in (lambda run: run.begin_block(), lambda run: run.begin_epoch(1), lambda run: run.advance(8)):
        with new_run() as run:
            set_up = draws()
            numpy.random.rand(3_000_000), random.getrandbits(32 * 10**6)
            run.advance(0)  # a warm-up
            run.start()
            with run.evaluation(samples_count=0):
                numpy.random.rand(100_000)
                assert patterns() == [SHARED] * 3
            assert pattern(workers_noise()) == OWN  # they may outlast the set-up
            begin(run)
            first = draws()
            assert list(map(pattern, first)) == [OWN] * 3
            begin(run)
            assert len({*set_up, *first, *draws()}) == 9
            run.stop(False)


def keep_the_options():
    mlptools.setup_dist(device="cpu")
    for per_rank, expected in ((True, OWN), (False, SHARED)):
        with new_run(per_rank=per_rank) as run:
            assert patterns() == [expected] * 3
            run.start()
            with run.block(samples_count=0):
                assert patterns() == [expected] * 3 and pattern(workers_noise()) == expected
            run.stop(False)


def leave_the_scripts_own_seeds_alone():
    mlptools.setup_dist(device="cpu")
    seeders = [random.seed, numpy.random.seed, torch.manual_seed]
    for place, seed in [*enumerate(seeders), (None, lambda _: mlptools.seed_everything(7, per_rank=False))]:
        for is_on_clock in (False, True):
            seed(7)
            expected = [draws(), draws()][1]
            with new_run(seed=7) as run:
                if is_on_clock:
                    run.start()
                seed(7)
                draws()
                if not is_on_clock:
                    run.start()
                with run.block(samples_count=0):
                    is_kept = [each == theirs for each, theirs in zip(draws(), expected, strict=True)]
                    assert is_kept == [place in (index, None) for index in range(3)]
                    assert patterns() == [SHARED if each else OWN for each in is_kept]
                run.stop(False)


def leave_the_scripts_own_checkpoint_alone():
    mlptools.setup_dist(device="cpu")
    with new_run(seed=7) as run:
        run.start()
        run.advance(8)
        draws()
        states = random.getstate(), numpy.random.get_state(), torch.get_rng_state()
        expected = draws()
        run.stop(False)
    with new_run(seed=7) as run:
        for restore, state in zip((random.setstate, numpy.random.set_state, torch.set_rng_state), states, strict=True):
            restore(state)
        run.start()
        run.advance(8)
        assert draws() == expected
        run.stop(False)


def follow_megatrons_groups():
    mlptools.setup_dist(device="cpu")
    sys.modules["megatron.core.parallel_state"] = types.SimpleNamespace(
        model_parallel_is_initialized=lambda: True, get_tensor_model_parallel_rank=lambda: dist.get_rank() % 2
    )
    with new_run() as run:
        torch.rand(dist.get_rank())
        run.start()
        run.advance(8)
        assert patterns() == [[0, 0, 2, 2]] * 3
        run.stop(False)
    for loader in (DataLoader(range(8), shuffle=True), None):  # a callback's per_rank=True, for good or in each step
        streams = OwnStreams()
        streams.prepare()
        streams.begin_training(5, 0, loader)
        streams.begin_step(0, 0)
        assert patterns() == [[0, 0, 2, 2]] * 3


def build_the_stages_of_two_replicas():
    mlptools.setup_dist(device="cpu")
    with new_run() as run:
        with run.seeded_for(dist.get_rank() // 2):
            assert patterns() == [[0, 0, 2, 2]] * 3
        assert patterns() == [[0] * 4] * 3
        run.start()
        run.advance(8)
        assert patterns() == [[0, 1, 2, 3]] * 3
        run.stop(False)


def _script(save_at=None, state=None, load_at=None, reseeds_numpy=False):
    """Return the state at one moment, and the draws after each."""
    run, drawn = new_run(seed=5 if load_at != "new" else None), {}

    def reach(moment):
        nonlocal state
        if moment == save_at:
            torch.save(run.state_dict(), file := io.BytesIO())
            state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
        if moment == load_at:
            run.load_state_dict(state)

    reach("new")
    with run:
        drawn["set-up"] = draws()
        if reseeds_numpy:
            numpy.random.seed(run.seed)
        reach("set up")
        run.start()
        reach("started")
        if not (load_at and state["samples"]):  # a resumed script skips what its checkpoint has behind it
            drawn["on the clock"] = draws()
            run.advance(8)
            drawn["first step"] = draws()
        reach("trained")
        with run.block(samples_count=0):
            drawn["later"] = draws(), workers_noise()
        run.stop(False)
    return state, drawn


def resume_from_either_side():
    mlptools.setup_dist(device="cpu")
    for reseeds_numpy in (False, True):
        for save_at in ("set up", "started", "trained"):
            state, whole = _script(save_at, reseeds_numpy=reseeds_numpy)
            assert pattern(whole["later"][0][2]) == OWN
            for load_at in ("new", "set up", "started"):
                _, resumed = _script(None, state, load_at, reseeds_numpy)
                assert resumed.items() <= whole.items() and "later" in resumed, (save_at, load_at)


def give_new_seeds():
    mlptools.setup_dist(device="cpu")
    return [mlptools.broadcast_seeds(None) for _ in range(3)]
