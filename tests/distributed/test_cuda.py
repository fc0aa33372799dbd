"""These need one CUDA or ROCm GPU, and use more where there are: `make test-cuda`."""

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


def test_torch_behaves_as_the_stand_in_does():
    source = """
        import torch
        assert torch.accelerator.current_accelerator().type == "cuda" and not torch.cuda.is_initialized()
        assert not torch._C._cuda_hasPrimaryContext(0)
        torch.cuda.set_device(0)
        assert torch.cuda.is_initialized()
        torch.ones(1, device="cuda")
        assert torch._C._cuda_hasPrimaryContext(0)
    """
    succeeded(python(source))


def test_setup_dist_keeps_the_gpu_that_was_chosen():
    source = """
        import mlptools, torch
        last = torch.cuda.device_count() - 1
        torch.cuda.set_device(last)
        assert mlptools.setup_dist() == torch.device("cuda", last) and torch.cuda.current_device() == last
        assert torch.distributed.group.WORLD.bound_device_id == torch.device("cuda", last)
        mlptools.cleanup_dist()
    """
    succeeded(python(source))


@pytest.mark.parametrize("choice", ["pass", "torch.cuda.set_device(gpu)", "options['device_id'] = gpu"])
def test_barriers_and_seeds_in_a_group_that_the_script_made(choice):
    source = f"""
        import mlptools, torch, torch.distributed as dist
        gpu, options = torch.device("cuda", torch.cuda.device_count() - 1), {{}}
        {choice}
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, **options)
        before = torch.cuda.current_device()
        assert mlptools.broadcast_seeds(2**64 - 1) == 2**64 - 1
        mlptools.barrier("cuda", timeout=60)
        assert torch.cuda.current_device() == before
        dist.destroy_process_group()
    """
    succeeded(python(source))


def add_one(tensor):
    tensor += 1
    mlptools.barrier("cuda")
    return tensor.item()


def test_each_rank_gets_its_own_copy_of_a_gpu_tensor():
    tensor = torch.zeros(1, device="cuda")
    assert mlptools.multi_proc_run(2, add_one, (tensor,), config=mlptools.LaunchConfig(device="cpu")) == {0: 1, 1: 1}
    assert tensor.item() == 0
