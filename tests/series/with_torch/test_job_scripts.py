"""Series of jobs that only print MLLOG lines, in every mode."""

import json
import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from compliance import official
from mlptools.records.locks import is_live
from tests.helpers import (
    LLAMA,
    LOCAL_MODE,
    MLPTOOLS,
    MODES,
    ROOT,
    cli,
    free_port,
    is_alive,
    keys,
    matrix,
    needs_slurm,
    python_path,
    records,
    run,
    script,
    started,
    succeeded,
    wait_until,
)
from tests.series.jobs import (
    ABORTED_STOP,
    CLEAN,
    FIRST_HALF,
    RESULT,
    SECOND_HALF,
    SERIES,
    SHORT_GRACE,
    await_line,
    files,
    half_way,
    logs,
    series,
    started_again,
    tee_process_of,
    waiting_for,
)
from tests.warm import warm_cli, warm_python

EXAMPLE = ROOT / "examples/job.sh"
WITHOUT_STOP = f"grep -v run_stop {CLEAN}"
DOOMED = f"{FIRST_HALF} | sed /opt_name/s/adamw/sgd/"


@pytest.fixture(autouse=True)
def this_python_is_first():
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def assert_is_a_run_of_the_example(log, nodes):
    (seed,) = (record.value for record in records(log) if record.key == "seed")
    assert f"Beginning a run with seed {seed}\n" in log.read_text() and keys(log).count("cache_clear") == nodes
    assert official.log_verdict(log, "6.1.0", "training", False) == "pass"
    return seed


@pytest.mark.parametrize("mode", MODES)
def test_the_example_needs_no_torch(mode):
    Path("blocked").mkdir()
    script("raise ModuleNotFoundError('no torch', name='torch')", "blocked/torch.py")
    shape = ["--nodes", 2, "--nproc", 2] if mode == "slurm" else []
    options = ["--runs", 2, "--mode", mode, *shape, "--own-ranks"]
    done = succeeded(cli(*SERIES, *options, "--", EXAMPLE, env=python_path("blocked")))
    assert len({assert_is_a_run_of_the_example(log, 2 if shape else 1) for log in logs()}) == 2
    assert "--own-ranks" not in done.stderr


@pytest.mark.parametrize("mode", LOCAL_MODE)
def test_the_result_holds_every_ranks_output(mode):
    job = 'printf "\\rbar of $RANK" >&2; echo "text of $RANK"; exec "$@"'
    command = *warm_python(), LLAMA[-1]
    own_file = {"RUN_OPTIONS": json.dumps({"log_file": "own.log"})} if mode == "local" else {}
    done = succeeded(
        warm_cli(*SERIES, "--mode", mode, "--nproc", 2, "--", "sh", "-c", job, "sh", *command, env=own_file)
    )
    for rank in range(2):
        assert f"text of {rank}\n" in done.stdout and f"bar of {rank}" in done.stdout
        assert f"text of {rank}\n".encode() in RESULT.read_bytes()
        assert f"\rbar of {rank}".encode() in RESULT.read_bytes()
    assert keys(RESULT).count("eval_accuracy") == 2 and files() == [RESULT.name]


def test_a_progress_bar_is_shown_before_its_line_ends():
    with started(*MLPTOOLS, *SERIES, "--", "sh", "-c", "printf '\\r1/2\\r2/2'; sleep 1000", encoding=None) as process:
        assert process.stdout.read(8) == b"\r1/2\r2/2"


@pytest.mark.parametrize("mode", MODES)
def test_a_doomed_job_is_stopped_with_its_steps(mode):
    starter = "srun -l" if mode == "slurm" else "setsid"
    job = f"{starter} sh -c 'echo $$ > pid; {DOOMED}; exec sleep 1000' & wait"
    options = ["--runs", 2, "--mode", mode, "--own-ranks", "--fail-fast"]
    done = cli(*SERIES, *options, "--", "sh", "-c", job, env={"MLPTOOLS_GRACE_SECONDS": "1"})
    assert done.returncode == 1 and 'cannot pass: opt_name is "sgd"' in done.stderr
    assert files() == ["result_0.txt.1"] and wait_until(lambda: not is_alive(int(Path("pid").read_text())))


def test_without_fail_fast_an_error_is_shown_and_the_job_goes_on():
    job = f"{DOOMED}; until [ -e go ]; do sleep 0.1; done; {SECOND_HALF}"
    with started(*MLPTOOLS, *SERIES, "--", "sh", "-c", job) as process:
        assert any('opt_name is "sgd"' in line for line in process.stdout)
        Path("go").touch()
        process.communicate()
    assert process.returncode == 1 and keys(RESULT) == keys(CLEAN)


@pytest.mark.parametrize("mode", MODES)
def test_a_killed_launcher_loses_no_record(mode):
    job = f"trap '' TERM; {WITHOUT_STOP}; until [ -e go ]; do sleep 0.1; done; grep run_stop {CLEAN}"
    with started(*MLPTOOLS, *SERIES, "--mode", mode, "--", "sh", "-c", job) as process:
        wait_until(lambda: RESULT.exists() and "eval_accuracy" in keys(RESULT))
        process.kill()
        process.wait()
        Path("go").touch()
        wait_until(lambda: not is_live(str(RESULT)))
    assert keys(RESULT) == keys(CLEAN)
    assert "finished earlier" in succeeded(started_again()).stderr


def test_a_killed_job_loses_no_record_that_it_printed():
    source = f"import os; print(open({str(CLEAN)!r}).readline().strip(), end=''); os.kill(os.getpid(), 9)"
    os.environ.pop("PYTHONUNBUFFERED", None)
    assert cli(*SERIES, "--", sys.executable, "-c", source).returncode == 1
    assert keys("out/result_0.txt.1") == keys(CLEAN)[:1]


def test_a_rank_has_time_to_save_a_checkpoint():
    rank = "trap 'sleep 4; touch saved; exit' TERM; touch ready; while :; do sleep 0.1; done"
    with started(*MLPTOOLS, "launch", "--", "sh", "-c", 'sh -c "$0" & wait', rank) as process:
        wait_until(Path("ready").exists)
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM and Path("saved").exists()


def test_own_ranks_sets_no_rank_variables_and_is_suggested():
    job = ["--", "sh", "-c", 'echo "$RANK/$WORLD_SIZE/${MASTER_PORT:+port}"; : srun train']
    with_flag, without = succeeded(cli("launch", "--own-ranks", *job)), succeeded(cli("launch", *job))
    assert (with_flag.stdout, with_flag.stderr, without.stdout) == ("//\n", "", "0/1/port\n")
    assert "calls srun" in without.stderr and "add --own-ranks" in without.stderr
    assert "runs the command once" in cli("launch", "--own-ranks", "--nproc", 2, *job).stderr


def requeue(process):
    """Have Slurm queue a launcher's job again, and wait for the launcher's end."""
    job_id = next(match[1] for line in process.stderr if (match := re.search(r"job (\d+):", line)))
    succeeded(run("scontrol", "requeue", job_id))
    wait_until(lambda: "BeginTime" in run("squeue", "--jobs", job_id).stdout)
    time.sleep(2)  # a node refuses a job in the second in which it was revoked
    succeeded(run("scontrol", "update", f"job={job_id}", "StartTime=now"))
    process.wait()


def job_output():
    """Return the result file without c10d's remarks, such as that the test cluster has no name server."""
    return re.sub(rb"(?m)^\[[WE].*\[c10d\].*\n", b"", RESULT.read_bytes())


@needs_slurm
@pytest.mark.parametrize("ranks", [["--own-ranks"], ["--nproc", 2]], ids=["own ranks", "tasks"])
def test_a_run_that_slurm_requeues_is_set_aside_despite_its_run_stop(ranks):
    first = f"touch tried; trap '{ABORTED_STOP}; exit 0' TERM; {FIRST_HALF}; {waiting_for('never')}"
    job = f'[ "$RANK" = 1 ] && exit; if [ -e tried ]; then cat {CLEAN}; else {first}; fi'
    with half_way(job, "--mode", "slurm", *ranks) as process:
        requeue(process)
        assert process.returncode == 0 and f"{RESULT}.1: the job was queued again" in process.stderr.read()
    assert job_output() == CLEAN.read_bytes() and "eval_accuracy" in keys(f"{RESULT}.1")


@pytest.mark.parametrize("mode", LOCAL_MODE)
def test_the_last_of_a_large_output_is_not_lost(mode):
    job = f'[ "$RANK" = 1 ] || {{ yes a line of text | head -n 2000000; cat {CLEAN}; }}'
    done = warm_cli(*SERIES, "--mode", mode, "--nproc", 2, "--", "sh", "-c", job)
    assert done.returncode == 0 and job_output().count(b"a line of text\n") == 2000000
    assert job_output()[len(b"a line of text\n") * 2000000 :][: 2**16] == CLEAN.read_bytes()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ranks", [1, matrix(2)])
def test_a_background_writer_is_waited_for_and_named(mode, ranks):
    job = (
        f"""{FIRST_HALF} | head -n $((50 * (1 - RANK))); [ $RANK = 1 ] || sh -c 'read x < go; tail -n +51 {CLEAN}' &"""
    )
    os.mkfifo("go")
    with half_way(job, "--mode", mode, "--nproc", ranks) as process:
        await_line(process.stderr, "(sh -c read x < go;")
        Path("go").write_text("\n")
        process.communicate()
    assert process.returncode == 0 and job_output() == CLEAN.read_bytes()


@pytest.mark.parametrize("mode", LOCAL_MODE)
def test_each_silent_rank_shows_its_stack(mode):
    script("import os, time\ndef stuck(): time.sleep(1000)\nopen('ready' + os.environ['RANK'], 'w'); stuck()")
    chatter = "until [ -e ready0 -a -e ready1 ]; do echo starting; sleep 0.1; done"
    job = f"if [ -e {RESULT}.1 ]; then [ $RANK = 1 ] || cat {CLEAN}; else {FIRST_HALF}; {chatter} & exec python script.py; fi"
    succeeded(warm_cli(*SERIES, "--mode", mode, "--nproc", 2, "--max-silence", 8, "--", "sh", "-c", job))
    aside = Path(f"{RESULT}.1").read_text()
    assert aside.count("line 2 in stuck") == 2 and "stacks of rank 0" in aside and "stacks of rank 1" in aside
    assert job_output() == CLEAN.read_bytes()


@needs_slurm
@pytest.mark.parametrize("job", [["--"], ["--own-ranks", "--", "srun"]], ids=["our srun", "the script's"])
def test_srun_gets_the_cpus_of_a_rank(job):
    show = "scontrol show step $SLURM_JOB_ID.$SLURM_STEP_ID > step"
    succeeded(cli("launch", "--mode", "slurm", "--cpus-per-rank", 3, *job, "sh", "-c", show))
    assert " CPUs=3 " in Path("step").read_text()


def test_pods_make_one_job_with_the_command_in_the_manual():
    script("import os; print('rank {RANK} of {WORLD_SIZE}'.format(**os.environ))")
    port = free_port()
    shared = {"PET_NNODES": "2", "PET_NPROC_PER_NODE": "2", "PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": port}
    command = [*MLPTOOLS, "launch", "--own-ranks", "--", "torchrun", "script.py"]
    pods = [shared | {"PET_NODE_RANK": pod, "RANK": pod, "WORLD_SIZE": "4"} for pod in "01"]
    with started(*command, env=pods[0]) as first, started(*command, env=pods[1]) as second:
        printed = first.communicate()[0] + second.communicate()[0]
    assert sorted(re.findall(r"rank \d of 4", printed)) == [f"rank {rank} of 4" for rank in range(4)]


@needs_slurm
def test_a_success_is_not_repeated_if_slurm_requeues_its_teardown():
    with half_way(f"echo attempt; cat {CLEAN}; sleep 1000", "--mode", "slurm") as process:
        wait_until(lambda: list(Path("mlptools-jobs").glob("*/success")))
        requeue(process)
    assert process.returncode == 0 and files() == [RESULT.name] and RESULT.read_text().count("attempt") == 1


@needs_slurm
def test_a_slurm_job_whose_launcher_and_tee_process_were_killed_is_waited_for():
    with half_way(f"{FIRST_HALF}; {waiting_for('go')}; echo bye; {SECOND_HALF}", "--mode", "slurm") as process:
        await_line(process.stderr, "with their files in")
        tee_process = tee_process_of(process)
        process.kill()
        os.kill(tee_process, signal.SIGKILL)
    with started(*MLPTOOLS, *SERIES, "--keep-earlier-runs", "--", "false") as process:
        await_line(process.stderr, "waiting for the end of Slurm job")
        Path("go").touch()
        assert "finished earlier" in process.communicate()[1] and files() == [RESULT.name]
    assert RESULT.read_text().replace("bye\n", "", 1) == CLEAN.read_text() != RESULT.read_text()


@needs_slurm
@pytest.mark.parametrize("ranks", ["--own-ranks", "--nproc 2"])
def test_a_full_disk_under_slurms_own_file_loses_nothing(ranks):
    """The test cluster's nodes see this machine's mounts, and whoever can start it can mount."""
    Path("disk").mkdir()
    succeeded(run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", "disk"))
    burst = f"cat /dev/zero > disk/checkpoint 2> /dev/null; {SECOND_HALF}; sleep 1; rm disk/checkpoint"
    job = ["--", "sh", "-c", f'[ "$RANK" = 1 ] || {{ {FIRST_HALF}; {burst}; }}']
    try:
        succeeded(cli(*SERIES, "--mode", "slurm", "--folder", "disk", *ranks.split(), *job))
    finally:
        run("umount", "--lazy", "disk")
    assert job_output() == CLEAN.read_bytes()


@pytest.mark.parametrize("mode", MODES[1:])
def test_ending_what_a_submitted_job_left_running_costs_no_run(mode):
    with half_way(f"{FIRST_HALF}; {ABORTED_STOP}; sleep 1234 &", "--mode", mode) as process:
        await_line(process.stderr, "(sleep 1234)")
        process.terminate()
        process.communicate()
    assert files() == [RESULT.name]


@pytest.mark.parametrize("mode", MODES[1:])
def test_a_monitor_does_not_hold_up_a_submitted_job(mode):
    job = f"cat {CLEAN}; while :; do echo 700 W; sleep 0.1; done &"
    assert "left running was stopped" in succeeded(series(job, "--mode", mode, "--own-ranks", env=SHORT_GRACE)).stderr


@pytest.mark.matrix
def test_each_silent_rank_of_torchrun_shows_its_stack():
    script("import os, time\ndef stuck(): time.sleep(1000)\nopen('ready' + os.environ['RANK'], 'w'); stuck()")
    chatter = "until [ -e ready0 -a -e ready1 -a -e ready2 ]; do echo starting; sleep 0.1; done"
    job = f"{chatter} & exec torchrun --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 --nproc-per-node 3 script.py"
    done = run(*MLPTOOLS, "launch", "--own-ranks", "--max-silence", 2, "--", "sh", "-c", job)
    assert done.returncode == 1 and done.stdout.count("line 2 in stuck") == 3


@pytest.mark.matrix
def test_the_time_that_tasks_take_to_meet_is_no_silence():
    Path("slow").mkdir()
    hook = "lambda event, arguments: event == 'socket.bind' and time.sleep(5)"
    script(f"import sys, time; sys.addaudithook({hook})", "slow/sitecustomize.py")
    options = ["--mode", "submitit_local", "--nproc", 2, "--max-silence", 4]
    succeeded(cli("launch", *options, "--", "echo", "hi", env=python_path("slow")))
