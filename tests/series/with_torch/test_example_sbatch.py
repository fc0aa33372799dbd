"""examples/job.sbatch, as it is, on the two-node Slurm."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from compliance import official
from mlptools import environment
from mlptools.launch.processes import read_about, running_pids
from tests.helpers import EXAMPLES, ROOT, TESTS, needs_slurm, python_path, run, script, succeeded, values, wait_until
from tests.series.jobs import RESULT, SET_ASIDE, files, holds, logs

pytestmark = needs_slurm

# The result folder is hidden, as in a container that does not mount it.
BUBBLEWRAP = "bwrap --ro-bind / / --dev /dev --tmpfs {out} --unshare-ipc --unshare-uts --die-with-parent"


@pytest.fixture(autouse=True)
def in_the_repositorys_place():
    Path("examples").symlink_to(EXAMPLES)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.update(LOGDIR="out", MLPTOOLS_RULESET="6.1.0", OMP_NUM_THREADS="1")


def hold_first_attempt_at(log):
    """Keep the example's ranks in their first block for as long as the run of this file has not been set aside."""
    source = f"""
        import os, sys, time
        def held(seconds, sleep=time.sleep):
            while sys._getframe(1).f_code.co_name == "train_a_block" and os.path.exists("{log}") and not os.path.exists("{log}.1"):
                sleep(0.1)
            sleep(seconds)
        time.sleep = held
    """
    script(source, "sitecustomize.py")
    os.environ.update(python_path("."))


def submit(runs, **variables):
    command = "sbatch", "--parsable", "--ntasks-per-node=1", "--output=said", "examples/job.sbatch"
    return succeeded(run(*command, env={"NEXP": str(runs), **variables})).stdout.strip()


def await_end(job):
    wait_until(lambda: not run("squeue", "--noheader", "--jobs", job).stdout)
    said = Path("said").read_text()
    assert "ExitCode=0:0" in run("scontrol", "show", "job", job).stdout, said
    return said


def trainers_on(node, job):
    for pid in running_pids():
        if read_about(pid, "cmdline").startswith(b"python\0examples/attached.py"):
            variables = environment.at_start_of(pid)
            if (variables["SLURM_JOB_ID"], variables["SLURMD_NODENAME"]) == (job, node):
                yield pid


def test_a_run_whose_node_loses_its_tasks_is_done_again_with_its_seed():
    hold_first_attempt_at(RESULT)
    job = submit(2)
    (victim,) = wait_until(lambda: list(trainers_on("n1", job)))
    wait_until(lambda: holds(RESULT, "run_start"))
    os.kill(victim, signal.SIGKILL)
    said = await_end(job)
    assert files() == [RESULT.name, SET_ASIDE.name, "result_1.txt"] and "RUNANDTIME_STOP" in SET_ASIDE.read_text()
    assert values("seed", RESULT) == values("seed", SET_ASIDE) != values("seed", "out/result_1.txt")
    assert [official.log_verdict(log, "6.1.0") for log in logs()] == ["pass", "fail", "pass"]
    assert values("cache_clear", RESULT) == [True] and "\n0: :::MLLOG " in RESULT.read_text()
    assert "mlptools: warning" not in said and "would replay this series" in said
    assert Path(f"hosts-{job}.txt").read_text() == "n2\nn1\n" and "1: " in Path(f"monitor-{job}.txt").read_text()


@pytest.mark.matrix
def test_a_series_goes_on_when_slurm_has_requeued_its_job_for_a_dead_node():
    hold_first_attempt_at("out/result_1.txt")
    done = succeeded(run(ROOT / ".ci/cluster.sh", "bash", TESTS / "series/programs/lose_a_node.sh"))
    assert "Restarts=1" in done.stdout and "ExitCode=0:0" in done.stdout, Path("said").read_text()
    assert [official.log_verdict(f"out/result_{index}.txt", "6.1.0") for index in range(3)] == ["pass"] * 3
    assert values("seed", "out/result_1.txt.1") == values("seed", "out/result_1.txt")
    assert "run 1 of 3: finished earlier" in Path("said").read_text()


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_its_steps_run_in_a_container():
    said = await_end(submit(1, CONTAINER=BUBBLEWRAP.format(out=Path("out").absolute())))
    assert files() == [RESULT.name] and official.log_verdict(RESULT, "6.1.0") == "pass"
    assert "mlptools: warning" not in said


def test_the_guide_shows_the_lines_that_the_example_has():
    (change,) = re.findall(r"```diff\n(.*?)```", (ROOT / "docs/launching.md").read_text(), re.S)
    example = (EXAMPLES / "job.sbatch").read_text()
    assert [line for line in change.splitlines() if line[0] == "+" and line[1:] not in example] == []
