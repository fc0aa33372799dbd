"""Ranks from launchers' variables. The real launchers are in with_torch/test_launchers.py."""

import os
from pathlib import Path

import pytest

import mlptools
from mlptools.distributed import rendezvous
from mlptools.distributed.master_address import master_address
from mlptools.distributed.placement import launcher_placement

TORCHRUN = "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4"
OPEN_MPI = " ".join(f"OMPI_COMM_WORLD_{each}" for each in ("RANK=5", "SIZE=8", "LOCAL_RANK=1", "LOCAL_SIZE=4"))
SRUN = "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=2(x2),4 SLURM_NODEID=2"
ONE_TASK = "SLURM_JOB_ID=1 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1"


def place(variables):
    os.environ.update(pair.split("=") for pair in variables.split())
    return mlptools.get_rank(), mlptools.get_world_size(), mlptools.get_local_rank(), mlptools.get_local_size()


@pytest.mark.parametrize(
    "variables",
    [
        TORCHRUN,
        OPEN_MPI,
        OPEN_MPI.replace("OMPI", "MV2"),
        "PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=4",
        SRUN,
        f"{ONE_TASK} {TORCHRUN}",
        f"{ONE_TASK} {OPEN_MPI}",
        f"{SRUN} PMI_RANK=5 PMI_SIZE=8",
        f"{SRUN} WORLD_SIZE=8",
        f"{OPEN_MPI} RANK=5 WORLD_SIZE=8 LOCAL_RANK=1",
    ],
)
def test_each_launcher(variables):
    assert place(variables) == (5, 8, 1, 4) and not mlptools.is_main_process()


@pytest.mark.parametrize(
    "variables", ["", "SLURM_JOB_ID=1 SLURM_PROCID=0 SLURM_NTASKS=2 WORLD_SIZE=2", "LOCAL_RANK=-1"]
)
def test_one_process(variables):
    assert place(variables) == (0, 1, 0, 1) and type(mlptools.get_rank()) is int and mlptools.is_main_process()


def test_the_rank_follows_the_environment():
    assert [place(f"RANK={rank} WORLD_SIZE=4")[0] for rank in (1, 0, 3)] == [1, 0, 3]


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ("RANK=one", "RANK is 'one'"),
        ("RANK=-1 WORLD_SIZE=2", "RANK is '-1'"),
        ("RANK=0 WORLD_SIZE=0", "WORLD_SIZE is '0'"),
        ("RANK=2 WORLD_SIZE=2", "RANK is 2, which does not fit WORLD_SIZE=2"),
        ("RANK=1", "WORLD_SIZE is not"),
        ("WORLD_SIZE=2", "RANK is not set"),
        ("LOCAL_RANK=1", "LOCAL_RANK is set, but WORLD_SIZE is not"),
        ("PMIX_RANK=1", "PMIX_RANK is set, but WORLD_SIZE is not"),
        (f"{TORCHRUN} LOCAL_RANK=gpu1", "LOCAL_RANK is 'gpu1'"),
        (f"{TORCHRUN} LOCAL_RANK=4", "LOCAL_RANK is 4, which does not fit LOCAL_WORLD_SIZE=4"),
        (f"{TORCHRUN} LOCAL_WORLD_SIZE=9", "LOCAL_WORLD_SIZE is 9"),
        (f"{SRUN} SLURM_STEP_TASKS_PER_NODE=2x3", "SLURM_STEP_TASKS_PER_NODE is '2x3'"),
        (f"{SRUN} SLURM_NODEID=3", "SLURM_NODEID is 3"),
    ],
)
def test_errors_name_the_variable(variables, named):
    with pytest.raises(mlptools.DistError, match=named):
        place(variables)


def test_the_master_is_the_steps_first_node():
    place(f"{SRUN} SLURM_STEP_NODELIST=127.0.0.[7-9],other SLURM_JOB_NODELIST=127.0.0.[2-9]")
    assert master_address(launcher_placement(), None) == "127.0.0.7"


@pytest.mark.parametrize(
    ("hosts", "distribution", "first"),
    [
        ("127.0.0.9\n127.0.0.7\n", "arbitrary", 9),
        ("\ufeff# by rack\r\n\r\n127.0.0.8*4 # the fast one\r\n127.0.0.7*4", "arbitrary", 8),
        ("127.0.0.[9,7],127.0.0.8", "arbitrary", 9),
        ("127.0.0.9\n", "block", 7),
        ("of-another-job\n", "arbitrary", 7),
        ("", "arbitrary", 7),
        (None, "arbitrary", 7),
    ],
)
def test_a_host_file_says_where_rank_0_is(hosts, distribution, first):
    if hosts is not None:
        Path("hosts").write_bytes(hosts.encode())
    place(f"{SRUN} SLURM_STEP_NODELIST=127.0.0.[7-9] SLURM_HOSTFILE=hosts SLURM_DISTRIBUTION={distribution}")
    assert master_address(launcher_placement(), None) == f"127.0.0.{first}"


def test_the_first_node_of_flux_does_not_take_itself_for_the_whole_job():
    place("FLUX_JOB_SIZE=8 FLUX_JOB_NNODES=2 FLUX_TASK_RANK=1 FLUX_TASK_LOCAL_ID=1")
    with pytest.raises(mlptools.DistError, match="set MASTER_ADDR"):
        master_address(launcher_placement(), None)


def test_several_nodes_without_an_address_is_an_error():
    place(OPEN_MPI)
    with pytest.raises(mlptools.DistError, match="set MASTER_ADDR"):
        rendezvous.meet(launcher_placement(), None, rendezvous.Deadline.after(1))


def test_a_seed_is_not_shared_without_a_group(messages):
    assert mlptools.broadcast_seeds(2**64 - 1) == 2**64 - 1 and messages == []
    place(TORCHRUN)
    assert mlptools.broadcast_seeds(7) == 7 and "not shared" in messages[0]
