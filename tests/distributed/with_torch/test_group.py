"""Groups, barriers and seeds, on real gloo ranks."""

import os
import random
import socket
from pathlib import Path

import numpy
import pytest
import torch

import mlptools
from tests.helpers import TESTS, free_port, keys, matrix, python, records, succeeded
from tests.ranks import answers, outcomes, ranks, status_of

SPAWNING = TESTS / "distributed/programs/spawned_ranks.py"
PROGRAM = TESTS / "distributed/programs/group_ranks.py"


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
    arrivals = answers(2, PROGRAM, "log_after_arriving_one_by_one")
    first = records()[0]
    assert keys() == ["k", "init_start", "init_start"] and first.time_ms >= max(arrivals)
    assert (first.value, first.metadata["n"], Path(first.metadata["file"]).name) == ([0.5], 3, PROGRAM.name)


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
    zero, one = answers(2, PROGRAM, "draw_in_workers")
    assert len({*zero, *one}) == 24 and keys() == ["before", "after"]


def test_a_barrier_with_a_timeout_names_who_is_missing():
    port = free_port()
    found = outcomes(
        3,
        PROGRAM,
        "lose_rank_2_before_a_timed_barrier",
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=port,
        GLOO_SOCKET_IFNAME="lo",
    )
    assert all("DistError: rank 2 did not reach the barrier within 2 s" in output for _, output in found[:2]), found


def test_explicit_arguments_win_over_the_environment():
    places = answers(2, PROGRAM, "join_by_arguments", free_port(), MASTER_PORT="1", WORLD_SIZE="5")
    assert places == [[0, 2, 0, 2], [1, 2, 1, 2]]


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
    zero, (ready, seen_start, done, seed) = answers(2, PROGRAM, "run_with_a_slow_rank")
    by_key = {record.key: record for record in records()}
    assert by_key["init_stop"].time_ms >= ready and seen_start and by_key["run_stop"].time_ms >= done
    assert (
        by_key["seed"].value == seed == zero[3] and mlptools.check_log("mlperf_compliance.log", "6.1.0").findings == []
    )


@pytest.mark.parametrize(
    "job",
    [["start_a_doomed_run"], ["log_a_doomed_start", 0], ["log_a_doomed_start", 1]],
    ids=["Run", "late 0", "late 1"],
)
def test_strict_mode_stops_every_rank(job):
    found = outcomes(2, PROGRAM, *job, MLPTOOLS_CHECK="strict")
    assert [(status, "DoomedRunError" in output) for status, output in found] == [(1, True)] * 2
    assert "run_start" not in keys()


def test_an_abort_does_not_wait_for_other_ranks():
    with ranks(2, PROGRAM, "fail_while_rank_1_sleeps", start="spawn") as (zero, one):
        assert status_of(zero) != 0 and one.is_alive()
    assert records()[-1].metadata["status"] == "aborted"


def test_configure_omp_reaches_a_torch_that_is_imported():
    source = "import torch, mlptools; print(sorted(mlptools.configure_omp(3)), torch.get_num_threads())"
    assert succeeded(python(source)).stdout == "['OMP_NUM_THREADS', 'torch.num_threads'] 3\n"
    assert succeeded(python(source, env={"OMP_NUM_THREADS": "1"})).stdout == "[] 1\n"


def test_a_second_group_on_one_port_while_rank_0_is_slow_to_leave_the_first():
    port = free_port()
    assert [status for status, _ in outcomes(2, PROGRAM, "join_twice_with_a_slow_rank_0", MASTER_PORT=port)] == [0, 0]


def test_ranks_that_were_passed_by_hand_outlast_the_group():
    succeeded(python(SPAWNING, "spawn", "with_ranks_passed_by_hand"))
    assert [record.value for record in records()] == [2]


@pytest.mark.parametrize("ending", ["leave", matrix("stop")])
def test_the_ranks_of_a_scripts_own_group_outlast_it(ending):
    assert "mlptools: " not in succeeded(python(SPAWNING, "fork", "with_a_group_of_its_own", ending)).stderr
    assert keys()[-3:] == ["eval_accuracy", "run_stop", "after"]
    assert (records()[-2].meta("status"), records()[-1].value) == ("success", 2)


def test_a_rank_that_is_only_known_not_to_be_0_does_not_join():
    os.environ.update(WORLD_SIZE="16", NODE_RANK="1", LOCAL_RANK="1")
    with pytest.raises(mlptools.DistError, match="set RANK"):
        mlptools.setup_dist(timeout=1)
