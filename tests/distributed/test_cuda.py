"""These run wherever there is a GPU."""

import pytest
import torch

import mlptools
from tests.helpers import python, records, succeeded

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]


def is_idle_after_barrier():
    torch.cuda._sleep(10**9)
    finished = torch.cuda.Event()
    finished.record()
    mlptools.barrier()
    return finished.query()


def on_each_gpu():
    mlptools.barrier(timeout=60)
    seed = mlptools.broadcast_seeds(2**64 - 1 - mlptools.get_rank())
    return torch.distributed.get_backend(), torch.cuda.current_device(), seed, is_idle_after_barrier()


def test_a_barrier_waits_for_the_gpu_without_a_group():
    assert is_idle_after_barrier()


def test_nccl_on_every_gpu():
    count = torch.cuda.device_count()
    assert mlptools.multi_proc_run(count, on_each_gpu) == {
        rank: ("nccl", rank, 2**64 - 1, True) for rank in range(count)
    }


def test_seed_everything_reaches_the_gpu():
    draws = [mlptools.seed_everything(seed) and torch.rand(1, device="cuda").item() for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]


def test_a_gpu_tensor_is_logged():
    succeeded(python("import torch, mlptools; mlptools.ssd_print('k', torch.ones(2, device='cuda'), device='cuda')"))
    assert records()[0].value == [1.0, 1.0]


def test_a_group_that_the_script_made_gives_its_gpu():
    source = """
        import mlptools, torch.distributed as dist
        dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1)
        print(mlptools.setup_dist())
        mlptools.barrier()
    """
    assert "cuda:0" in succeeded(python(source)).stdout


def test_a_barrier_opens_no_gpu_that_was_only_asked_about():
    source = """
        import mlptools, torch
        torch.cuda.get_device_properties(0)
        mlptools.barrier()
        assert not torch._C._cuda_hasPrimaryContext(0)
    """
    succeeded(python(source))
