"""One script, unchanged, under every real launcher: one seed and one passing log each time."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import mlptools
from compliance import official
from tests.helpers import (
    MLPTOOLS,
    PATIENCE_SECONDS,
    PROGRAMS,
    TESTS,
    matrix,
    needs_slurm,
    records,
    run,
    started,
    succeeded,
)
from tests.warm import WARM_MLPTOOLS, warm_python

needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun.openmpi") and shutil.which("mpirun.mpich")), reason="needs Open MPI and MPICH"
)

TRAIN = shlex.join([sys.executable, str(PROGRAMS / "llama.py")])
WARM_TRAIN = shlex.join([*warm_python(), str(PROGRAMS / "llama.py")])
LAUNCH = shlex.join([*MLPTOOLS, "launch"])
TORCHRUN = f"{shlex.quote(sys.executable)} -m torch.distributed.run --standalone --local-addr 127.0.0.1 --no-python --nproc-per-node"
OPEN_MPI = "mpirun.openmpi --allow-run-as-root --oversubscribe -H localhost:2 --mca oob_tcp_if_include lo -n 2"
MPICH = "mpirun.mpich -launcher fork -hosts 127.0.0.1 -iface lo -n 2"
ONE, TWO_HERE, TWO_APART = [(0, 1)], [(0, 2), (1, 2)], [(0, 1), (0, 1)]


def in_sbatch(options, command):
    return f"sbatch --wait {options} --wrap {shlex.quote(command)}"


@pytest.mark.parametrize(
    ("command", "local_places"),
    [
        pytest.param(WARM_TRAIN, ONE, id="alone"),
        pytest.param(f"{TORCHRUN} 2 {TRAIN}", TWO_HERE, id="torchrun"),
        pytest.param(f"{shlex.join(WARM_MLPTOOLS)} launch --nproc 2 -- {WARM_TRAIN}", TWO_HERE, id="launch local"),
        matrix(f"{LAUNCH} --nproc 2 --mode submitit_local -- {WARM_TRAIN}", TWO_HERE, id="launch submitit_local"),
        pytest.param(f"{OPEN_MPI} {TRAIN}", TWO_HERE, id="Open MPI", marks=needs_mpi),
        pytest.param(f"{MPICH} {TRAIN}", TWO_HERE, id="MPICH", marks=needs_mpi),
        matrix(
            f"{MPICH} sh -c {shlex.quote(TRAIN + '; true')}", TWO_HERE, id="MPICH with a wrapper", marks=[needs_mpi]
        ),
        *(
            pytest.param(command, places, id=name, marks=[needs_slurm, needs_mpi])
            for name, command, places in (
                ("srun", f"srun -N2 -n3 {TRAIN}", [*TWO_HERE, (0, 1)]),
                ("srun cyclic pmi2", f"srun -N2 -n3 -m cyclic --mpi=pmi2 {TRAIN}", [(0, 2), (0, 1), (1, 2)]),
                ("srun torchrun", f"srun -n1 {TORCHRUN} 2 {TRAIN}", TWO_HERE),
                ("sbatch", in_sbatch("-n2", TRAIN), ONE),
                ("srun in sbatch", in_sbatch("-N2", f"srun {TRAIN}"), TWO_APART),
                ("Open MPI in sbatch", in_sbatch("-N1 -n2", f"{OPEN_MPI} --mca ras ^slurm {TRAIN}"), TWO_HERE),
                ("MPICH in sbatch", in_sbatch("-N1 -n2", f"mpirun.mpich -iface lo -n 2 {TRAIN}"), TWO_HERE),
                ("launch slurm", f"{LAUNCH} --nproc 2 --nodes 2 --mode slurm -- {TRAIN}", TWO_APART),
            )
        ),
    ],
)
def test_one_seed_and_one_passing_log(command, local_places):
    succeeded(run("sh", "-c", command))
    reports = [json.loads(path.read_text()) for path in sorted(Path().glob("rank-*.json"))]
    (seed,) = [record.value for record in records() if record.key == "seed"]
    assert reports == [[seed, len(local_places), *place] for place in local_places]
    assert official.log_verdict("mlperf_compliance.log", "6.1.0") == "pass"
    assert mlptools.check_log("mlperf_compliance.log", "6.1.0").findings == []


@needs_mpi
@pytest.mark.parametrize("launcher", [matrix(OPEN_MPI), MPICH], ids=["Open MPI", "MPICH"])
def test_two_jobs_on_one_machine_do_not_meet(launcher):
    command = [*shlex.split(launcher), sys.executable, TESTS / "distributed/programs/one_of_two_jobs.py"]
    for name in "12":
        os.mkdir(name)  # two Open MPI jobs that start together race for one session folder
    with (
        started(*command, 1, env={"TMPDIR": os.path.abspath("1")}) as one,
        started(*command, 2, env={"TMPDIR": os.path.abspath("2")}) as two,
    ):
        assert (one.wait(PATIENCE_SECONDS), two.wait(PATIENCE_SECONDS)) == (0, 0)
    assert sorted(path.stem for path in Path().glob("*.met")) == ["1-0-1", "1-1-1", "2-0-2", "2-1-2"]


@pytest.mark.parametrize(("variables", "threads"), [({}, "3"), ({"OMP_NUM_THREADS": "1"}, "1")])
def test_torchruns_default_thread_count_is_not_taken_for_the_users(variables, threads):
    source = "import os, mlptools; mlptools.configure_omp(3); open('threads', 'w').write(os.environ['OMP_NUM_THREADS'])"
    succeeded(run(*shlex.split(TORCHRUN), 2, sys.executable, "-c", source, env=variables))
    assert Path("threads").read_text() == threads


@pytest.mark.matrix
def test_ranks_with_a_virtual_local_rank_are_bound_as_those_with_a_real_one():
    source = "import os, mlptools; open(f'cpus-{mlptools.get_rank()}', 'w').write(mlptools.bind_cores_for_best_perf()['cpus'])"

    def masks(*words):
        succeeded(run(*shlex.split(TORCHRUN), 2, *words, sys.executable, "-c", source))
        return [Path(f"cpus-{rank}").read_text() for rank in range(2)]

    has_flag = "--virtual-local-rank" in run(*warm_python(), "-m", "torch.distributed.run", "--help").stdout
    virtual = masks(*(["--virtual-local-rank"] if has_flag else ["env", "LOCAL_RANK=0", "CUDA_VISIBLE_DEVICES=3"]))
    assert virtual == masks() and len(set(virtual)) == min(2, len(os.sched_getaffinity(0)))


@needs_mpi
def test_the_ranks_of_open_mpi_share_a_new_seed_before_they_have_a_group():
    source = (
        "import os; from mlptools.distributed.seed_choice import early_seed; os.write(1, b'%d ' % early_seed(None))"
    )
    jobs = [succeeded(run(*shlex.split(OPEN_MPI), sys.executable, "-c", source)).stdout.split() for _ in range(2)]
    assert [len(seeds) for seeds in jobs] == [2, 2] and jobs[0][0] == jobs[0][1] != jobs[1][0] == jobs[1][1]


@pytest.mark.parametrize(
    ("variable", "launcher"),
    [
        ("OMP_PROC_BIND=close", [*MLPTOOLS, "launch", "--nproc", 2, "--"]),
        matrix("OMP_PLACES=threads", [*MLPTOOLS, "launch", "--nproc", 2, "--mode", "submitit_local", "--"]),
        matrix("OMP_PLACES=threads", []),
    ],
    ids=["local", "submitit_local", "multi_proc_run"],
)
def test_openmps_binding_does_not_put_every_rank_on_one_core(variable, launcher):
    program = TESTS / "host/programs/bind_after_torch.py"
    succeeded(run("env", variable, *launcher, sys.executable, program))
    cpus = sorted(os.sched_getaffinity(0))
    (first_start, first), (second_start, second) = (json.loads(Path(f"cpus-{rank}").read_text()) for rank in range(2))
    assert first_start == second_start == cpus == sorted({*first, *second})
    assert len(cpus) == 1 or set(first).isdisjoint(second)
