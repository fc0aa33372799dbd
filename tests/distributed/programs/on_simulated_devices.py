"""What only the simulation can show, such as which GPUs a rank has opened. Each function is one rank's part."""

import contextlib
import os

import device_ranks
import hardware
import pytest
import torch
import torch.distributed as dist
from device_ranks import KIND, RANKS, everyones

import mlptools

BACKEND = {"cuda": "nccl", "xpu": "xccl"}.get(KIND)
CHOICES = {
    "nothing": lambda module, rank: None,
    "only asked": lambda module, rank: module.get_device_name(),
    "in order": lambda module, rank: module.set_device(rank),
    "reversed": lambda module, rank: module.set_device(RANKS - 1 - rank),
    "tensors only": lambda module, rank: torch.zeros(1).to(f"{KIND}:{rank}"),
}


def own_group(rank, backend=BACKEND, **options):
    dist.init_process_group(backend, store=dist.FileStore("store", RANKS), rank=rank, world_size=RANKS, **options)


def calls_of(name):
    return [call[1:] for call in hardware.calls if call[0] == name]


def in_a_new_process(function):
    """Run one case of a rank with devices that nothing has touched, in a folder of that case's own."""
    folder = f"case-{next(_cases)}"
    os.makedirs(folder, exist_ok=True)
    process = torch.multiprocessing.get_context("fork").Process(target=lambda: os.chdir(folder) or function())
    process.start()
    process.join()
    assert process.exitcode == 0


_cases = iter(range(100))


def each_rank_keeps_the_gpu_that_it_chose(rank):
    module = torch.get_device_module(KIND)
    os.environ["MASTER_PORT"] = os.environ["TEST_PORT"]

    def case(choice, maker):
        own = RANKS - 1 - rank if choice == "reversed" else rank
        CHOICES[choice](module, rank)
        if maker == "mlptools":
            assert mlptools.setup_dist() == torch.device(KIND, own) and module.current_device() == own
        else:
            own_group(rank)
        if maker == "script, then mlptools":
            own = 0 if choice == "only asked" else own
            assert mlptools.setup_dist() == torch.device(KIND, own) and module.current_device() == own
        else:
            before = hardware.library.get_index()
            assert mlptools.broadcast_seeds(2**64 - 1 - rank) == 2**64 - 1 and hardware.library.get_index() == before
            assert calls_of("all_reduce") == [(f"{KIND}:{own}",)] and hardware.opened() == [own]
            mlptools.barrier()
            is_unbound = maker == "mlptools" and KIND == "xpu" and torch.__version__ < "2.7"
            assert calls_of("wait") == [(own,)] and calls_of("barrier")[0][1] == ([own] if is_unbound else [])
        everyones(None)

    for choice in CHOICES:
        for maker in ("mlptools", "script", "script, then mlptools"):
            in_a_new_process(lambda choice=choice, maker=maker: case(choice, maker))


def a_gpu_that_is_bound_or_named_is_the_one_used(rank):
    own = torch.device(KIND, RANKS - 1 - rank)

    def bound():
        own_group(rank, device_id=own)
        mlptools.ssd_print("k", mlptools.broadcast_seeds(None), device=KIND)
        assert calls_of("all_reduce") == [(str(own),)] and calls_of("wait") == [(own.index,)]
        assert mlptools.setup_dist() == own

    def named():
        own_group(rank)
        mlptools.ssd_print("k", mlptools.broadcast_seeds(None, own.index), device=own.index)
        assert calls_of("all_reduce") == [(str(own),)] and calls_of("barrier")[0][1] == [own.index]

    def beside_gloo(backend):
        own_group(rank, backend)
        mlptools.ssd_print("k", mlptools.broadcast_seeds(None))
        assert backend == "cuda:gloo" or hardware.opened() == []
        assert calls_of("all_reduce") == ([(f"cuda:{rank}",)] if backend == "cuda:gloo" else [])

    for case in (bound, named, lambda: beside_gloo("gloo"), lambda: beside_gloo("cuda:gloo")):
        in_a_new_process(lambda case=case: (case(), everyones(None)))


def sub_groups_are_splits_only_if_eager(rank):
    for eager in (True, False):
        mlptools.setup_dist(eager=eager)
        hardware.calls.clear()
        dist.new_group([0])
        mlptools.barrier()
        assert bool(calls_of("split")) == eager and calls_of("barrier")[0][1] == ([] if eager else [rank])
        if not eager:
            dist.new_group(backend="cpu:gloo")
        mlptools.cleanup_dist()


def one_gpu_in_view_serves_unless_it_is_shared(rank):
    os.environ["TORCHELASTIC_USE_AGENT_STORE"] = "False"
    os.environ["CUDA_VISIBLE_DEVICES"] = str(rank)
    assert mlptools.setup_dist() == torch.device("cuda:0")
    everyones(mlptools.cleanup_dist())


def a_shared_gpu_is_refused(rank):
    os.environ.update(TORCHELASTIC_USE_AGENT_STORE="False", CUDA_VISIBLE_DEVICES="0")
    mlptools.setup_dist(timeout=60)


def a_timed_barrier_does_not_wait_for_a_device_that_is_stuck(rank):
    device_ranks.import_vendor()
    mlptools.setup_dist()
    if rank == 0:
        work = hardware.Work(10**6)  # as a collective is, which the absent rank has not joined
        with pytest.raises(mlptools.DistError, match="rank 1 did not reach the barrier within 1 s"):
            mlptools.barrier(timeout=1)
        assert work.end  # a lazy device has started it, or the absent rank might be waiting for that
    everyones(None)


def dtensors_first_draw_leaves_each_replica_its_noise(rank):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor, Shard, _random

    device = mlptools.setup_dist()
    with mlptools.Run("llama31_8b", check="off") as run:
        mesh = init_device_mesh("cuda", (2,), mesh_dim_names=("dp_shard",))
        weight = DTensor.from_local(torch.empty(2, 2, device=device), mesh, [Shard(0)])
        with contextlib.suppress(Exception):  # the simulation lacks the draw, which follows the copy of rank 0's state
            torch.nn.init.normal_(weight)
        assert _random._rng_tracker
        run.start()
        with run.block():
            assert len(set(everyones(torch.rand(1, device=device).item()))) == 2


def gaudi_takes_its_card_and_the_exported_port(rank):
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="12345")
    del os.environ["LOCAL_RANK"], os.environ["LOCAL_WORLD_SIZE"]
    device_ranks.import_vendor()
    mlptools.setup_dist(timeout=60)
    mlptools.barrier()
    assert (os.environ["MASTER_PORT"], torch.hpu.card) == ("12345", str(rank))
    everyones(None)


def gaudis_own_default_port_is_passed_over(rank):
    del os.environ["LOCAL_RANK"]
    device_ranks.import_vendor()
    assert os.environ["MASTER_PORT"] == "12345"
    mlptools.setup_dist()
    assert os.environ["MASTER_PORT"] != "12345"
    everyones(None)


def gaudi_answers_for_cuda_in_migration_mode(rank):
    os.environ["PT_HPU_GPU_MIGRATION"] = "1"
    device_ranks.import_vendor()
    assert torch.cuda.is_available()
    for named in (None, "cuda", f"cuda:{rank}"):
        assert mlptools.setup_dist(device=named) == torch.device("hpu")
        assert mlptools.broadcast_seeds(2**31 + 5 + rank, named) == 5
        mlptools.barrier(named)
        mlptools.cleanup_dist()


def xla_gives_each_rank_its_chip(rank):
    device_ranks.import_vendor()
    mlptools.setup_dist()
    assert calls_of("chip") == [(rank, RANKS)]
    everyones(None)


def nothing_is_opened_for_a_barrier_alone(rank):
    device_ranks.import_vendor()
    if KIND in ("cuda", "xpu"):
        torch.get_device_module(KIND).get_device_name(0)
    mlptools.ssd_print("k")
    assert hardware.opened() == [] and calls_of("wait") == []


device_ranks.main(globals())
