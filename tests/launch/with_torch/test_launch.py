"""multi_proc_run and mlptools launch, on real processes."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch

import mlptools
from mlptools import LaunchConfig
from tests.helpers import (
    LLAMA,
    LOCAL_MODE,
    MLPTOOLS,
    MODES,
    PATIENCE_SECONDS,
    ROOT,
    TESTS,
    cli,
    is_alive,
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
from tests.launch.programs.functions import add_one, fail_on_rank_1, leave_early, listening_addresses, summed
from tests.series.jobs import files, logs
from tests.warm import warm, warm_cli, warm_python

PROGRAMS = TESTS / "launch/programs"
SLEEPER, FORKING = PROGRAMS / "sleeper.py", PROGRAMS / "forked_functions.py"


@pytest.fixture(autouse=True)
def tests_are_importable_in_ranks():
    os.environ.update(python_path(ROOT))


@pytest.fixture(autouse=True)
def short_grace():
    os.environ["MLPTOOLS_GRACE_SECONDS"] = "2"


def nothing_is_left():
    pids = [int(pid) for path in Path().glob("*.pids") for pid in path.read_text().split()]
    return len(pids) >= 2 and wait_until(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize("mode", MODES)
def test_results_come_back_by_rank(mode):
    handler = signal.getsignal(signal.SIGINT)
    results = mlptools.multi_proc_run(2, summed, (10,), {"offset": 1}, config=LaunchConfig(mode=mode, device="cpu"))
    assert results == {0: (0, 31), 1: (1, 31)} and signal.getsignal(signal.SIGINT) is handler


def test_one_rank_runs_in_this_process():
    assert mlptools.multi_proc_run(1, lambda: (os.getpid(), torch.distributed.is_initialized())) == {
        0: (os.getpid(), True)
    }
    assert not torch.distributed.is_initialized()


def test_fork_on_request():
    assert succeeded(warm(FORKING, "give_each_rank")).stdout == "{0: 0, 1: 1}\n"
    with pytest.raises(mlptools.MlptoolsError, match="must be picklable"):
        mlptools.multi_proc_run(2, lambda: None)


each_failure = pytest.mark.parametrize(
    ("mode", "how"),
    [
        ("local", "raise"),
        ("local", "kill"),
        ("submitit_local", "raise"),
        matrix("submitit_local", "kill"),
        matrix("slurm", "raise", marks=[needs_slurm]),
        pytest.param("slurm", "kill", marks=needs_slurm),
    ],
)


@each_failure
def test_a_functions_failure_names_its_rank(mode, how):
    words = {"raise": "rank 1 raised KeyError: 'shard'", "kill": "rank 1 was (killed|ended)"}[how]
    with pytest.raises(mlptools.LaunchError, match=words) as caught:
        mlptools.multi_proc_run(2, fail_on_rank_1, (how,), config=LaunchConfig(mode=mode, device="cpu"))
    assert caught.value.rank == 1 and nothing_is_left()


@each_failure
def test_a_commands_failure_names_its_rank_and_stops_the_rest(mode, how):
    words = {"raise": "exited with status 1: ValueError: no such shard", "kill": "was killed by SIGKILL"}[how]
    done = run(*MLPTOOLS, "launch", "--nproc", 2, "--mode", mode, "--", sys.executable, SLEEPER, "stubborn", how)
    assert done.returncode == 1 and done.stderr.splitlines()[-1] == f"mlptools: rank 1 {words}" and nothing_is_left()


@pytest.mark.parametrize("mode", LOCAL_MODE)
@pytest.mark.parametrize("number", [signal.SIGINT, matrix(signal.SIGTERM)])
def test_an_interrupt_leaves_no_process_behind(mode, number):
    with started(
        *MLPTOOLS, "launch", "--nproc", 2, "--mode", mode, "--", sys.executable, SLEEPER, "willing", "sleep"
    ) as process:
        wait_until(lambda: len(list(Path().glob("*.pids"))) == 2)
        process.send_signal(number)
        assert process.wait(PATIENCE_SECONDS) == 128 + number
        assert nothing_is_left() and "Traceback" not in process.stderr.read()


def test_ranks_end_when_their_launcher_is_killed():
    with started(*MLPTOOLS, "launch", "--nproc", 2, "--", sys.executable, SLEEPER, "stubborn", "sleep") as process:
        wait_until(lambda: len(list(Path().glob("*.pids"))) == 2)
        process.kill()
        assert nothing_is_left()


def test_a_launcher_under_nohup_outlives_its_terminal():
    source = "import os, signal, time; time.sleep(1); os.kill(os.getppid(), signal.SIGHUP); time.sleep(1)"
    succeeded(run("nohup", *MLPTOOLS, "launch", "--", sys.executable, "-c", source))


def test_each_rank_gets_its_own_copy_of_a_tensor():
    tensor = torch.zeros(1)
    assert mlptools.multi_proc_run(2, add_one, (tensor,), config=LaunchConfig(device="cpu")) == {0: 1, 1: 1}
    assert tensor.item() == 0 and not tensor.is_shared()


def test_no_function_starts_while_a_rank_is_still_connecting():
    assert succeeded(warm(FORKING, "connect_rank_1_slowly")).stdout == "{0: True, 1: True}\n"


@pytest.mark.parametrize(
    ("given_as", "words"),
    [
        ("-c", "train was defined in python -c, a notebook"),
        matrix("-", "<stdin> is not a file"),
        ("file", "cannot be loaded in a new process (Can't get attribute 'train'"),
    ],
)
def test_a_function_that_a_spawned_rank_cannot_import(given_as, words):
    source = "import mlptools\nif __name__ == '__main__':\n def train(): pass\n mlptools.multi_proc_run(2, train)"
    arguments = {"-c": ["-c", source], "-": ["-"], "file": [script(source)]}[given_as]
    done = run(*(warm_python() if given_as == "file" else [sys.executable]), *arguments, input=source)
    assert done.returncode == 1 and words in done.stderr and "start_method='fork'" in done.stderr


def test_causes_that_are_not_ordinary_exceptions_are_named():
    assert succeeded(warm(FORKING, "end_rank_1_oddly")).stdout.splitlines() == [
        "1 rank 1 raised KeyboardInterrupt",
        "1 rank 1 returned a result that cannot be unpickled: ValueError: invalid literal for int() with base 10: 'x'",
        "1 rank 1 returned a result that cannot be sent back: TypeError: cannot pickle '_thread.lock' object",
    ]


def test_a_rank_that_exits_cleanly_does_not_leave_the_others_waiting():
    with pytest.raises(mlptools.LaunchError, match="rank 0 raised"):
        mlptools.multi_proc_run(2, leave_early, config=LaunchConfig(device="cpu"))


@pytest.mark.skipif(not shutil.which("ss"), reason="needs iproute2's ss")
def test_a_one_machine_job_listens_on_loopback_only():
    for addresses in mlptools.multi_proc_run(2, listening_addresses, config=LaunchConfig(device="cpu")).values():
        assert len(addresses) >= 2 and set(addresses) == {"127.0.0.1"}


@pytest.mark.parametrize("mode", LOCAL_MODE)
def test_a_plain_torch_script_is_launched_too(mode):
    source = (
        "import torch.distributed as d; d.init_process_group('gloo'); d.barrier(); open(f'{d.get_rank()}.done', 'w')"
    )
    succeeded(warm_cli("launch", "--nproc", 2, "--mode", mode, "--", *warm_python(), script(source)))
    assert len(list(Path().glob("*.done"))) == 2


def test_the_dry_run_shows_the_whole_request():
    options = "--nproc 12 --gpus-per-node 8 --cpus-per-rank 10 --memory-gb 1.5 --time-limit-min 90 --partition p --constraint h100 --name n"
    lines = succeeded(
        cli("launch", "--mode", "slurm", "--dry-run", *options.split(), "--comment", "a; b", "--", "train", "$x")
    ).stdout.splitlines()
    for flag in "nodes=2 ntasks-per-node=6 gpus-per-node=6 cpus-per-task=10 mem=1536M time=90 partition=p constraint=h100 job-name=n".split():  # noqa: SIM905
        assert f"#SBATCH --{flag}" in lines
    assert "#SBATCH --comment='a; b'" in lines and "# each rank runs: train '$x'" in lines
    assert "mail" not in "".join(lines) and os.listdir() == []
    output = cli("launch", "--mode", "slurm", "--dry-run", "--mail-user", "me", "--", "train").stdout
    assert "--mail-user=me" in output and "--time" not in output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--mode slurm --nproc 13 --gpus-per-node 8 -- true", "do not divide evenly"),
        ("--mode slurm --nproc 12 --gpus-per-node 8 --nodes 1 -- true", "more GPUs than 1 x 8"),
        ("--mode submitit_local --nproc 12 --gpus-per-node 8 -- true", "uses one machine"),
        ("--mode slurm -- true", "needs sbatch and srun"),
        ("-- train.py", "put python before it"),
        ("--runs 2 -- true", "needs --out"),
        ("--nproc 2", "no command"),
        ("--partition gpu -- true", "no use for --partition; add --mode slurm"),
    ],
)
def test_requests_that_cannot_be_met(arguments, words):
    done = cli("launch", *arguments.split(), env={"PATH": ""})
    assert done.returncode == 2 and words in done.stderr


@needs_slurm
def test_a_job_that_slurm_refuses():
    done = cli("launch", "--mode", "slurm", "--partition", "none", "--", "true")
    assert done.returncode == 1 and "not accepted" in done.stderr and "partition" in done.stderr


def test_a_job_that_is_asked_to_requeue_starts_again():
    job = PROGRAMS / "out_of_time_once.py"
    command = ["launch", "--mode", "submitit_local", "--time-limit-min", 5, "--retries"]
    succeeded(cli(*command, 1, "--", sys.executable, job))
    assert Path("finished").exists()
    Path("tried").unlink()
    done = cli(*command, 0, "--", sys.executable, job)
    assert done.returncode == 1 and "time" in done.stderr.splitlines()[-1]


def seed_of(log):
    return next(record.value for record in records(log) if record.key == "seed")


@pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")
def test_a_series_goes_on_where_it_stopped_and_overwrites_nothing():
    series = ["launch", "--out", "out", "--ruleset", "6.1.0", "--runs"]
    succeeded(cli(*series, 2, *LLAMA))
    first = Path("out/result_0.txt").read_bytes()
    cut = b"".join(Path("out/result_1.txt").read_bytes().splitlines(True)[:-4])
    Path("out/result_1.txt").write_bytes(cut)

    done = succeeded(cli(*series, 3, *LLAMA))
    assert (Path("out/result_0.txt").read_bytes(), Path("out/result_1.txt.1").read_bytes()) == (first, cut)
    assert len({seed_of(log) for log in logs()}) == 3
    assert f"run 3 of 3: starting with seed {seed_of('out/result_2.txt')}" in done.stderr
    assert done.stdout.count("PASS out/result_") == 3


@pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")
def test_a_run_that_fails_after_its_stop_is_not_repeated():
    series = ["launch", "--out", "out", "--", "sh", "-c", '"$@"; exit 3', "sh", *LLAMA[1:]]
    assert "exited with status 3" in succeeded(cli(*series)).stderr and files() == ["result_0.txt"]
    assert "finished earlier" in succeeded(cli(*series)).stderr


@pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")
def test_a_series_goes_on_without_its_standard_output():
    with open("/dev/full", "w") as full:
        run(*MLPTOOLS, "launch", "--out", "out", "--runs", 2, *LLAMA, capture_output=False, stdout=full)
    assert [mlptools.check_log(log, "6.1.0").ok for log in logs()] == [True, True]


@pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")
def test_a_series_reports_runs_that_fail_their_check_or_write_no_log():
    done = cli("launch", "--out", "out", "--runs", 3, "--fail-fast", *LLAMA, 'opt_name="sgd"')
    assert done.returncode == 1 and 'opt_name is "sgd"' in done.stdout and len(files()) == 1
    done = cli("launch", "--out", "other", "--runs", 3, "--", "true")
    assert done.returncode == 1 and "COMPLIANCE_FILE" in done.stderr


@pytest.mark.parametrize("mode", LOCAL_MODE)
def test_ranks_hash_strings_alike_unless_the_user_says_otherwise(mode):
    def hash_under(value):
        return run(sys.executable, "-c", "print(hash('near'))", env={"PYTHONHASHSEED": value}).stdout

    os.environ.pop("PYTHONHASHSEED", None)
    hashes = mlptools.multi_proc_run(2, hash, ("near",), config=LaunchConfig(mode=mode, device="cpu"))
    assert set(hashes.values()) == {int(hash_under("0"))} and "PYTHONHASHSEED" not in os.environ
    for value in ("", "7"):
        command = [sys.executable, "-c", f"print(hash('near'), file=open('hashes{value}', 'a'))"]
        succeeded(warm_cli("launch", "--nproc", 2, "--mode", mode, "--", *command, env={"PYTHONHASHSEED": value}))
        assert Path(f"hashes{value}").read_text() == hash_under(value or "0") * 2
