"""Environments in which several launchers, wrappers and hooks have left their variables."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mlptools
from mlptools.distributed.launcher_variables import LAUNCHERS
from mlptools.distributed.placement import launcher_placement, placement_as
from mlptools.distributed.ranks import current_group

GETTERS = (mlptools.get_rank, mlptools.get_world_size, mlptools.get_local_rank, mlptools.get_local_size)


def step(rank, tasks, nodes=1):
    here = tasks // nodes
    return (
        f"SLURM_JOB_ID=7 SLURM_NODEID={rank // here} SLURM_PROCID={rank} SLURM_LOCALID={rank % here} "
        f"SLURM_STEP_NUM_TASKS={tasks} SLURM_STEP_TASKS_PER_NODE={here}(x{nodes})"
    )


def open_mpi(rank, size):
    values = {"RANK": rank, "SIZE": size, "LOCAL_RANK": rank, "LOCAL_SIZE": size}
    return " ".join(f"OMPI_COMM_WORLD_{name}={value}" for name, value in values.items()) + f" PMIX_RANK={rank}"


def export(variables):
    os.environ.update(pair.split("=") for pair in variables.split())


HOOK = f"RANK=0 WORLD_SIZE=1 LOCAL_RANK=0 {step(0, 1)}"
LIGHTNING = "WORLD_SIZE=8 NODE_RANK=0 LOCAL_RANK=3"
DEEPSPEED = "RANK=11 WORLD_SIZE=16 LOCAL_RANK=3 LOCAL_SIZE=8 CROSS_RANK=1"
PALS = "PALS_RANKID=13 PMIX_RANK=13 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=12"
FLUX = "FLUX_JOB_ID=fAbc123 FLUX_JOB_SIZE=8 FLUX_JOB_NNODES=2 FLUX_TASK_RANK=5 FLUX_TASK_LOCAL_ID=1"
JSRUN = "PMIX_RANK=7 JSM_NAMESPACE_RANK=7 JSM_NAMESPACE_SIZE=12 JSM_NAMESPACE_LOCAL_RANK=1 JSM_NAMESPACE_LOCAL_SIZE=6"
ELASTIC = "TORCHELASTIC_RUN_ID=a RANK=0 WORLD_SIZE=1 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1"
# The rank, world size, local rank and local size; None where the variables do not tell.
SITUATIONS = {
    "Lightning": ("WORLD_SIZE=2 NODE_RANK=0 LOCAL_RANK=1", 1, 2, 1, None),
    "Lightning in sbatch": ("WORLD_SIZE=2 NODE_RANK=0 LOCAL_RANK=1 SLURM_JOB_ID=7", 1, 2, 1, None),
    "Lightning in one task": (f"{LIGHTNING} {step(0, 1)}", 3, 8, 3, None),
    "Lightning's first in one task": (f"{LIGHTNING} LOCAL_RANK=0 {step(0, 1)}", 0, 8, 0, None),
    "Lightning in a PMIx task": (f"{LIGHTNING} {step(0, 1)} PMIX_RANK=0", 3, 8, 3, None),
    "Lightning in a PMI task": (f"{LIGHTNING} {step(0, 1)} PMI_RANK=0 PMI_SIZE=1", 3, 8, 3, None),
    "Lightning after a hook": (f"{HOOK} {LIGHTNING}", 3, 8, 3, None),
    "Lightning in a Kubeflow pod": ("RANK=0 WORLD_SIZE=2 NODE_RANK=0 LOCAL_RANK=1", 1, 2, 1, None),
    "Lightning in the second pod": ("RANK=1 WORLD_SIZE=4 NODE_RANK=1 LOCAL_RANK=1", 3, 4, 1, None),
    "a pod's ranks, set by hand": ("RANK=3 WORLD_SIZE=4 NODE_RANK=1 LOCAL_RANK=1", 3, 4, 1, None),
    "one process on a later GPU": ("RANK=0 WORLD_SIZE=1 NODE_RANK=0 LOCAL_RANK=1", 0, 1, None, 1),
    "Lightning's second node": ("WORLD_SIZE=16 NODE_RANK=1 LOCAL_RANK=0", 8, 16, 0, None),
    "Lightning's second node before fit": ("WORLD_SIZE=16 NODE_RANK=1", 8, 16, 0, None),
    "Lightning in a task for each node": (f"WORLD_SIZE=32 NODE_RANK=1 LOCAL_RANK=3 {step(1, 4, 4)}", 11, 32, 3, None),
    "Lightning after fit": (f"NODE_RANK=0 LOCAL_RANK=1 {step(0, 1)}", 1, None, 1, None),
    "Lightning's names for srun's tasks": (f"WORLD_SIZE=32 NODE_RANK=1 LOCAL_RANK=3 {step(11, 32, 4)}", 11, 32, 3, 8),
    "slurm2pytorch": (f"RANK=3 WORLD_SIZE=8 LOCAL_RANK=3 LOCAL_WORLD_SIZE=1 {step(3, 8)}", 3, 8, 3, 8),
    "slurm2pytorch's rank 0": (f"RANK=0 WORLD_SIZE=8 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 {step(0, 8)}", 0, 8, 0, 8),
    "slurm2pytorch in one task": (f"{HOOK} LOCAL_WORLD_SIZE=8", 0, 1, 0, 1),
    "not distributed": ("RANK=-1 LOCAL_RANK=-1", 0, 1, 0, 1),
    "not distributed at all": ("RANK=-1 LOCAL_RANK=-1 WORLD_SIZE=-1 NODE_RANK=-1", 0, 1, 0, 1),
    "Open MPI after a hook": (f"{HOOK} {open_mpi(3, 8)}", 3, 8, 3, 8),
    "Open MPI's rank 0 after a hook": (f"{HOOK} {open_mpi(0, 8)}", 0, 8, 0, 8),
    "Hydra after a hook": (f"{HOOK} PMI_RANK=3 PMI_SIZE=8 MPI_LOCALRANKID=3 MPI_LOCALNRANKS=8", 3, 8, 3, 8),
    "PALS after a hook": (f"{HOOK} {PALS}", 13, None, 1, 12),
    "independent tasks": (f"RANK=0 WORLD_SIZE=1 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 {step(3, 8)}", 0, 1, 0, 1),
    "the first independent task": (f"RANK=0 WORLD_SIZE=1 {step(0, 8)}", 0, 1, 0, 1),
    "independent PMIx tasks": (f"RANK=0 WORLD_SIZE=1 {step(3, 8)} PMIX_RANK=3", 0, 1, 0, 1),
    "a torchrun for each MPI rank": (f"{step(0, 1)} {open_mpi(3, 8)} {ELASTIC}", 0, 1, 0, 1),
    "DeepSpeed": (DEEPSPEED, 11, 16, 3, 8),
    "DeepSpeed after slurm2pytorch": (f"{step(1, 2, 2)} LOCAL_WORLD_SIZE=1 {DEEPSPEED}", 11, 16, 3, 8),
    "PALS with PMIx": (PALS, 13, None, 1, 12),
    "PALS with a size": (f"{PALS} WORLD_SIZE=24", 13, 24, 1, 12),
    "PALS with Cray PMI": ("PMI_RANK=5 PMI_SIZE=8 PMI_LOCAL_RANK=1 PMI_LOCAL_SIZE=4", 5, 8, 1, 4),
    "Flux": (FLUX, 5, 8, 1, None),
    "Flux with PMI": (f"{FLUX} PMI_RANK=5 PMI_SIZE=8", 5, 8, 1, None),
    "Flux on one node": (f"{FLUX} FLUX_JOB_NNODES=1 FLUX_TASK_LOCAL_ID=5 PMI_RANK=5 PMI_SIZE=8", 5, 8, 5, 8),
    "torchrun in a task of Flux": (f"{FLUX} PMI_RANK=5 PMI_SIZE=8 {ELASTIC}", 0, 1, 0, 1),
    "jsrun": (JSRUN, 7, 12, 1, 6),
    "PMIx": ("PMIX_RANK=2", 2, None, None, None),
}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_each_situation_gets_its_values_without_a_warning(situation, messages):
    variables, *expected = SITUATIONS[situation]
    export(variables)
    assert [None if value is None else get() for get, value in zip(GETTERS, expected, strict=True)] == expected
    assert (current_group().rank, current_group().has_other_ranks(), messages) == (expected[0], expected[1] != 1, [])


@pytest.mark.parametrize(
    ("variables", "expected", "named"),
    [
        (f"RANK=1 WORLD_SIZE=2 LOCAL_RANK=0 {open_mpi(1, 2)}", (1, 2, 1, 2), ("Open MPI", " LOCAL_RANK=0")),
        (f"RANK=0 WORLD_SIZE=8 {step(3, 8)}", (0, 8, 0, 8), (" RANK=0", "SLURM_PROCID=3")),
        (f"RANK=0 WORLD_SIZE=1 {open_mpi(3, 8)}", (0, 1, 0, 1), (" RANK=0", "OMPI_COMM_WORLD_RANK=3")),
    ],
)
def test_launchers_that_disagree_are_both_named_once(variables, expected, named, messages):
    export(variables)
    assert tuple(get() for get in GETTERS) == expected
    (warning,) = messages
    assert all(name in warning for name in named)


def test_an_inexact_rank_is_not_0_and_yields_to_the_group():
    export("WORLD_SIZE=32 NODE_RANK=1 LOCAL_RANK=2")
    assert 0 < mlptools.get_rank() < 32 and not launcher_placement().rank_is_exact
    assert placement_as(10, 32)[:3] == (10, 32, 2)


@pytest.mark.parametrize("bad", ["LOCAL_RANK=x", "LOCAL_RANK=9", "LOCAL_WORLD_SIZE=0", "LOCAL_WORLD_SIZE=9"])
def test_local_values_are_judged_only_when_asked_for(bad, messages):
    export(f"RANK=1 WORLD_SIZE=2 {bad}")
    assert (mlptools.get_rank(), mlptools.get_world_size(), current_group().has_other_ranks(), messages) == (
        1,
        2,
        True,
        [],
    )
    with pytest.raises(mlptools.DistError, match=bad.split("=")[0]):
        mlptools.get_local_rank(), mlptools.get_local_size()


@pytest.mark.parametrize(
    ("variables", "rank"),
    [(f"RANK=$PROCID {step(3, 8)}", 3), ("RANK=two WORLD_SIZE=2", 0), ("RANK=2 WORLD_SIZE=2", 2), ("WORLD_SIZE=3", 0)],
)
def test_the_logger_goes_by_what_can_be_read_and_warns_once(variables, rank, messages):
    export(variables)
    assert [(current_group().rank, current_group().has_other_ranks()) for _ in range(2)] == [(rank, True)] * 2 and len(
        messages
    ) == 1


NAMES = sorted({name for launcher in LAUNCHERS for name in launcher[1:] if name} | {"SLURM_JOB_ID", "SLURM_NODEID"})


@settings(derandomize=True, max_examples=500, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from(NAMES), st.sampled_from(["", "-1", "0", "1", "2", "8", "x", "2(x2)"])))
def test_no_variables_make_the_logger_raise(variables):
    for name in NAMES:
        os.environ.pop(name, None)
    os.environ.update(variables)
    assert current_group().rank == 0 or current_group().has_other_ranks()
    for get in GETTERS:
        try:
            assert get() >= 0
        except mlptools.DistError as error:
            assert any(name in str(error) for name in variables)
