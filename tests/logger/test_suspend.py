"""A run that one process trains and another evaluates and stops. Each is a real process, without torch."""

import gzip
import shlex
from pathlib import Path

import pytest

import mlptools
from compliance import official
from tests.helpers import LOG, cli, keys, python, records, run, succeeded
from tests.logger.jobs import EVALUATE, RUNS, TRAIN, assert_is_one_run_dated_back

pytestmark = pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")

RESUME = "import mlptools\nwith mlptools.Run.resume() as run:\n"


@pytest.mark.usefixtures("unflushed_cache_is_ignored")
def test_a_second_process_evaluates_and_dates_the_stop_back():
    assert succeeded(run(*TRAIN)).stderr == ""
    finding, _ = mlptools.check_log(LOG).findings
    assert mlptools.read_run(LOG).is_suspended and "dated back" in finding.help
    Path(LOG).write_bytes(Path(LOG).read_bytes().rstrip())  # as an editor may leave it
    assert succeeded(run(*EVALUATE)).stderr == ""
    assert_is_one_run_dated_back()


@pytest.mark.parametrize("failure", ["1 / 0", "import os; os.kill(os.getpid(), 15)", "pass"])
def test_an_evaluation_that_fails_can_be_done_again(failure):
    succeeded(run(*TRAIN))
    python(RESUME + f"    with run.evaluation(): {failure}")
    succeeded(run(*EVALUATE))
    assert official.log_verdict(LOG, "6.1.0") == "pass"


def test_a_checkpoint_that_is_evaluated_again_is_logged_once():
    succeeded(run(*TRAIN))
    python(RESUME + "    run.accuracy(0.5, samples_count=5120); 1 / 0")
    assert "in the log already, as 0.5" in succeeded(run(*EVALUATE)).stderr
    assert_is_one_run_dated_back()


def test_a_stop_that_is_dated_back_has_the_count_of_the_first_checkpoint_at_the_target():
    succeeded(run(*TRAIN))
    succeeded(
        python(
            RESUME
            + "    run.accuracy(0.8, samples_count=5120); run.accuracy(0.9, samples_count=5632); run.stop(time_ms=1)"
        )
    )
    assert records()[-1].meta("samples_count") == 5120


@pytest.mark.slow
def test_a_series_keeps_a_run_whose_evaluation_has_crashed():
    done = cli(
        "launch", "--runs", 1, "--out", "results", "--own-ranks", "--", "sh", "-c", f"{shlex.join(TRAIN)}; exit 3"
    )
    assert done.returncode == 1 and "counts, since its run had been suspended" in done.stderr
    assert mlptools.read_run("results/result_0.txt").is_suspended


def test_a_run_that_is_evaluated_afterwards_is_suspended_if_it_is_just_left():
    source = "import mlptools\nwith mlptools.Run({!r}, check='off') as run:\n    run.start()\n    run.advance(7)"
    assert "is suspended" in succeeded(python(source.format("qwen35_397b_grpo"))).stderr
    assert succeeded(python(RESUME + "    print('seed', run.seed); run.stop(False)")).stdout.split()[1].isdigit()
    assert records()[-1].meta("samples_count") == 7 and keys().count("run_stop") == 1
    succeeded(python(source.format("llama31_8b")))
    assert records()[-1].meta("status") == "aborted"


def test_suspending_within_a_block_ends_it_once_and_the_same_process_can_resume():
    succeeded(python(RUNS, "suspended_within_a_block"))
    assert keys()[-7:] == [
        "block_start",
        "block_stop",
        "suspended",
        "eval_start",
        "eval_accuracy",
        "eval_stop",
        "run_stop",
    ]
    assert official.log_verdict(LOG, "6.1.0") == "pass"


def test_a_new_run_keeps_a_suspended_one_and_says_where():
    succeeded(run(*TRAIN))
    assert f"{LOG}.1') goes on with that" in succeeded(run(*TRAIN)).stderr


def test_what_cannot_be_resumed_is_named_and_left_alone():
    succeeded(run(*TRAIN))
    Path("packed.gz").write_bytes(gzip.compress(Path(LOG).read_bytes()))
    Path("text.log").write_text("no records")
    succeeded(run(*EVALUATE))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for name, words in {
        "packed.gz": "compressed",
        "text.log": "holds no run",
        LOG: "has a run_stop",
        "absent": "no such file",
        ".": "no such file",
    }.items():
        with pytest.raises(mlptools.MlptoolsError, match=words):
            mlptools.Run.resume(name)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_run_that_is_still_going_is_not_resumed():
    source = f"""
        import llama, subprocess
        with llama.new_run() as run:
            run.start()
            subprocess.run({EVALUATE})
    """
    assert "another process is writing to it" in python(source).stderr


@pytest.mark.slow
def test_under_launch_one_job_script_does_both():
    job = f"{shlex.join(TRAIN)} && {shlex.join(EVALUATE)}"
    succeeded(cli("launch", "--runs", 1, "--out", "results", "--own-ranks", "--", "sh", "-c", job))
    assert_is_one_run_dated_back("results/result_0.txt")


@pytest.mark.slow
def test_a_second_launch_finds_the_suspended_run():
    for command in (TRAIN, EVALUATE):
        succeeded(cli("launch", "--", *command))
    assert_is_one_run_dated_back()


@pytest.mark.slow
def test_a_series_keeps_its_suspended_runs_until_they_are_evaluated():
    launch = "launch", "--runs", 2, "--out", "results", "--fail-fast", "--", *TRAIN
    first, second = cli(*launch), cli(*launch)
    assert (first.returncode, second.returncode) == (1, 1) and "no verdict yet" in second.stderr
    assert "starting" not in second.stderr
    for log in ("results/result_0.txt", "results/result_1.txt"):
        succeeded(run(*EVALUATE, env={"COMPLIANCE_FILE": log}))
        assert_is_one_run_dated_back(log)
    assert "starting" not in succeeded(cli(*launch)).stderr
