"""Groups, barriers and seeds, on real gloo ranks."""

import os
import random
import signal
import socket
import time
from pathlib import Path

import numpy
import pytest
import torch

import mlptools
from tests.helpers import PATIENCE_SECONDS, keys, python, records, succeeded, wait_until
from tests.ranks import answers, outcomes, ranks


def test_one_process_and_cleaning_up_twice():
    before = dict(os.environ)
    mlptools.cleanup_dist()
    assert mlptools.setup_dist(device="cpu") == mlptools.setup_dist(device="cpu") == torch.device("cpu")
    assert (torch.distributed.get_backend(), mlptools.get_world_size(), mlptools.broadcast_seeds(5)) == ("gloo", 1, 5)
    mlptools.barrier(timeout=5)
    mlptools.cleanup_dist()
    mlptools.cleanup_dist()
    assert not torch.distributed.is_initialized() and dict(os.environ) == before


def test_ssd_print_logs_once_after_the_slowest_rank():
    source = """
        assert get_rank() == int(os.environ["RANK"])
        device = setup_dist()
        time.sleep(get_rank())
        arrived = int(time.time() * 1000)
        ssd_print(device=device, use_hpu=False, key="k", value=torch.tensor([0.5], requires_grad=True), metadata={"n": torch.tensor(3)})
        ssd_print(key="init_start", all_ranks=True, value=torch.tensor(1, dtype=torch.bfloat16))
        cleanup_dist()
        setup_dist()
        barrier()
        print(arrived)
    """
    arrivals = answers(2, source)
    first = records()[0]
    assert keys() == ["k", "init_start", "init_start"] and first.time_ms >= max(arrivals)
    assert (first.value, first.metadata["n"], Path(first.metadata["file"]).name) == ([0.5], 3, "script.py")


def draws():
    return random.random(), numpy.random.rand(), torch.rand(1).item()


def test_seed_everything_repeats_and_gives_each_rank_its_own_streams():
    def after(seed, rank, **options):
        os.environ["RANK"] = str(rank)
        assert mlptools.seed_everything(seed, **options) == seed
        return draws()

    assert after(2**64 - 1, 0) == after(2**64 - 1, 0) == after(2**64 - 1, 1, per_rank=False)
    assert len({*after(1, 0), *after(1, 1), *after(2, 0)}) == 9


def test_workers_get_their_own_streams_and_double_no_record():
    source = """
        import random, numpy
        setup_dist()
        class Draws(torch.utils.data.Dataset):
            def __len__(self): return 2
            def __getitem__(self, index):
                barrier()  # must not touch the parent's group
                return torch.tensor([random.random(), numpy.random.rand(), torch.rand(1).item()], dtype=torch.float64)
        def two_epochs():
            seed_everything(3)
            loader = torch.utils.data.DataLoader(Draws(), num_workers=2, worker_init_fn=seed_worker, multiprocessing_context="fork")
            return [number for _ in range(2) for batch in loader for number in batch.flatten().tolist()]
        ssd_print(key="before")
        first = two_epochs()
        assert first == two_epochs()
        ssd_print(key="after")
        print(first)
    """
    zero, one = answers(2, source)
    assert len({*zero, *one}) == 24 and keys() == ["before", "after"]


def test_a_barrier_with_a_timeout_names_who_is_missing():
    source = """
        dist.init_process_group("cpu:gloo")
        pair = dist.new_group([0, 1])
        barrier(timeout=100)
        barrier(group=pair, timeout=100)
        if get_rank() == 2:
            os._exit(0)
        barrier(timeout=2)
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    found = outcomes(3, source, MASTER_ADDR="127.0.0.1", MASTER_PORT=port, GLOO_SOCKET_IFNAME="lo")
    assert all("DistError: rank 2 did not reach the barrier within 2 s" in output for _, output in found[:2]), found


def test_explicit_arguments_win_over_the_environment():
    source = """
        rank = int(os.environ.pop("RANK"))
        setup_dist(rank, 2, sys.argv[1])
        barrier()  # gloo fails on a rank that is still connecting when another one exits
        assert os.environ["MASTER_PORT"] == sys.argv[1]
        os.environ["RANK"] = "7"
        print([get_rank(), get_world_size(), get_local_rank(), get_local_size()])
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    found = outcomes(2, source, port, MASTER_PORT="1", WORLD_SIZE="5")
    assert [output.splitlines()[-1] for _, output in found] == ["[0, 2, 0, 2]", "[1, 2, 1, 2]"], found


def test_a_port_that_is_taken_is_a_clear_error():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(mlptools.DistError, match="cannot listen on port"),
    ):
        mlptools.setup_dist(0, 2, taken.getsockname()[1])


@pytest.mark.parametrize(("rank", "words"), [(0, "rank 1 did not join"), (1, "rank 0 was not found")])
def test_waiting_for_a_rank_that_never_comes_ends(rank, words):
    os.environ["SLURM_JOB_ID"] = str(os.getpid())  # or the two cases would be one job when they run side by side
    with pytest.raises(mlptools.DistError, match=words):
        mlptools.setup_dist(rank, 2, timeout=1)


@pytest.mark.parametrize("timeout", [-1, float("nan")])
def test_a_timeout_that_is_no_length_of_time(timeout):
    with pytest.raises(mlptools.DistError, match="expected a number of seconds"):
        mlptools.setup_dist(device="cpu", timeout=timeout)


def test_run_puts_barriers_around_the_start_of_the_clock():
    source = """
        setup_dist()
        with llama.new_run() as run:
            time.sleep(get_rank())
            ready = int(time.time() * 1000)
            run.start()
            seen_start = any(record.key == "run_start" for record in read_log("mlperf_compliance.log"))
            llama.train(run)
            time.sleep(get_rank())
            done = int(time.time() * 1000)
            run.stop()
        print(json.dumps([ready, seen_start, done, run.seed]))
    """
    zero, (ready, seen_start, done, seed) = answers(2, source)
    by_key = {record.key: record for record in records()}
    assert by_key["init_stop"].time_ms >= ready and seen_start and by_key["run_stop"].time_ms >= done
    assert (
        by_key["seed"].value == seed == zero[3] and mlptools.check_log("mlperf_compliance.log", "6.1.0").findings == []
    )


@pytest.mark.parametrize(
    "source",
    [
        "with llama.new_run() as run: run.start()",
        "ssd_print('submission_benchmark', 'llama31_8b'); ssd_print('run_start')",
    ],
)
def test_strict_mode_stops_every_rank(source):
    found = outcomes(2, f"setup_dist()\n{source}", 'opt_name="sgd"', MLPTOOLS_CHECK="strict")
    assert [(status, "DoomedRunError" in output) for status, output in found] == [(1, True)] * 2
    assert "run_start" not in keys()


@pytest.mark.parametrize("ending", ["1 / 0", "Path('waiting').touch(); dist.barrier()"])
def test_an_abort_does_not_wait_for_other_ranks(ending):
    source = f"""
        setup_dist()
        with llama.new_run() as run:
            run.start()
            time.sleep(1000 * get_rank())
            {ending}
    """
    with ranks(2, source) as (zero, one):
        if "barrier" in ending:
            wait_until(Path("waiting").exists)
            time.sleep(0.3)
            zero.send_signal(signal.SIGTERM)
        assert zero.wait(PATIENCE_SECONDS) != 0 and one.poll() is None
    assert records()[-1].metadata["status"] == "aborted"


def test_configure_omp_reaches_a_torch_that_is_imported():
    source = "import torch, mlptools; print(sorted(mlptools.configure_omp(3)), torch.get_num_threads())"
    assert succeeded(python(source)).stdout == "['OMP_NUM_THREADS', 'torch.num_threads'] 3\n"
    assert succeeded(python(source, env={"OMP_NUM_THREADS": "1"})).stdout == "[] 1\n"


def test_a_second_group_on_one_port_while_rank_0_is_slow_to_leave_the_first():
    source = """
        for _ in range(2):
            setup_dist(timeout=60)
            barrier()
            time.sleep(1 - get_rank())
            cleanup_dist()
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    assert [status for status, _ in outcomes(2, source, MASTER_PORT=port)] == [0, 0]


def test_ranks_that_were_passed_by_hand_outlast_the_group():
    source = """
        import torch.multiprocessing
        from mlptools import *
        def train(rank):
            setup_dist(rank, 2, device="cpu")
            cleanup_dist()
            ssd_print(key="after", value=get_world_size())
        if __name__ == "__main__":
            torch.multiprocessing.spawn(train, nprocs=2)
    """
    succeeded(python(source))
    assert [record.value for record in records()] == [2]


@pytest.mark.parametrize("ending", ["pass", "run.stop()"])
def test_the_ranks_of_a_scripts_own_group_outlast_it(ending):
    source = f"""
        import torch.distributed as dist, torch.multiprocessing
        from mlptools import *
        def train(rank):
            dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
            with Run("llama31_8b", check="off") as run:
                run.start(); run.accuracy(3.0, samples_count=1)
                dist.barrier(); cleanup_dist()
                {ending}
            ssd_print(key="after", value=get_world_size())
        if __name__ == "__main__":
            torch.multiprocessing.spawn(train, nprocs=2)
    """
    assert "mlptools: " not in succeeded(python(source)).stderr
    assert keys()[-3:] == ["eval_accuracy", "run_stop", "after"]
    assert (records()[-2].meta("status"), records()[-1].value) == ("success", 2)


def test_a_rank_that_is_only_known_not_to_be_0_does_not_join():
    os.environ.update(WORLD_SIZE="16", NODE_RANK="1", LOCAL_RANK="1")
    with pytest.raises(mlptools.DistError, match="set RANK"):
        mlptools.setup_dist(timeout=1)
