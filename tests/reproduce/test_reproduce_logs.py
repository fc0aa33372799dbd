"""mlptools reproduce on jobs that only log, which need no torch."""

import gzip
import json
import os
import shlex
import sys
from pathlib import Path
from unittest import mock

import pytest

from mlptools.reproduce.logged_values import LoggedValues
from mlptools.reproduce.record_pairs import paired_records
from tests.helpers import PROGRAMS, TESTS, cli, python_path, run, succeeded

JOB = TESTS / "reproduce/programs/logging_job.py"
SOUND = "log('train_loss', seeded()); log('eval_accuracy', float('nan'), samples_count=8)"

pytestmark = pytest.mark.slow


def reproduce(code, *options):
    return cli("reproduce", *options, "--", sys.executable, JOB, code)


def test_times_and_speeds_are_left_out(scratch):
    names = ["throughput", "train_step_time", "stepTime", "samples/sec", "tokens/s", "latency_p99", "max_memory_gb"]
    times = f"dict.fromkeys({names}, unseeded())"
    code = (
        f"{SOUND}; [log(*each) for each in {times}.items()]; log('tracked_stats', {times} | {{'loss': 1}}, **{times})"
    )
    done = succeeded(reproduce(code, "--steps", 5))
    assert done.stdout.startswith("The job repeats its 3 logged results exactly, and another seed differs.\n")
    assert "note: --steps had no effect" in done.stdout and not any(scratch.iterdir())


@pytest.mark.parametrize(
    ("code", "status", "key", "seed_matters", "words"),
    [
        ("log('loss', seeded()); log('loss', unseeded())", 1, "loss", None, "loss differs first at line 6: it was"),
        ("log('timestep_loss', unseeded())", 1, "timestep_loss", None, "timestep_loss differs"),
        ("log('block_stop', loss=unseeded())", 1, "block_stop", None, "block_stop.loss differs first"),
        ("os.path.exists('x') and log('loss', 1); open('x', 'w')", 1, "loss", None, "only one try has logged loss"),
        (
            "log('loss', 0.5); log('data_seed', seed + 1); log('shuffle', seed)",
            1,
            None,
            False,
            "but it ignores its seed",
        ),
        (
            "log('tracked_stats', {'reduced_train_loss': unseeded()})",
            1,
            "tracked_stats",
            None,
            "stats.reduced_train_loss",
        ),
        (
            "log('opt_base_learning_rate', seeded()); log('tracked_stats', {'data': seeded()})",
            2,
            None,
            None,
            "nothing to",
        ),
        ("log('train_samples', 9)", 2, None, None, "There is nothing to compare"),
    ],
)
def test_the_answer_as_json(code, status, key, seed_matters, words):
    done = reproduce(code, "--seed", 3, "--format", "json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["schema"], answer["ok"], answer["seed"]) == (status, 1, False, 3)
    place = {"rank": 0, "step": None, "part": "record", "key": key, "tensor": None, "relative": mock.ANY}
    assert answer["first_difference"] == (key and place)
    assert answer["seed_matters"] is seed_matters and words in answer["answer"]
    assert bool(answer["causes"]) == (status == 1)


def test_timers_under_any_name_and_a_warm_up_s_loss_are_left_out():
    early = "log('tracked_stats', {'init_finished': unseeded(), 'loss': unseeded()})"
    late = "log('tracked_stats', {'avg_perf_next_batch': unseeded(), 'data': unseeded(), 'grad_norm': seeded()})"
    done = succeeded(cli("reproduce", "--", sys.executable, JOB, late, early))
    assert done.stdout.startswith("The job repeats its 1 logged result exactly")


def test_the_hash_seed_is_stated_where_the_tries_were_given_it():
    os.environ.pop("PYTHONHASHSEED", None)
    assert "were given the hash seed PYTHONHASHSEED=0" in succeeded(reproduce(SOUND)).stdout
    assert "PYTHONHASHSEED" not in succeeded(reproduce(SOUND, "--own-ranks")).stdout
    os.environ["PYTHONHASHSEED"] = "7"
    assert "PYTHONHASHSEED" not in succeeded(reproduce(SOUND)).stdout


def test_a_logged_seed_that_is_not_the_given_one():
    job = ["--", sys.executable, JOB, "log('loss', seeded())"]
    constant = cli("reproduce", "--seed", 42, "--format", "json", *job, "logged_seed = 42")
    assert constant.returncode == 1 and "logs seed 42 in every try" in json.loads(constant.stdout)["problems"][0]
    assert "note: the job logs a derived seed" in succeeded(cli("reproduce", *job, "logged_seed = seed + 1")).stdout
    assert "derived" not in succeeded(cli("reproduce", *job, "log('seed', seed + 1)")).stdout  # another rank's
    Path("past.log").write_text(run(*job[1:], "logged_seed = seed + 1", env={"MLPTOOLS_SEED": "5"}).stdout)
    replay = cli("reproduce", "--from", "past.log", *job, "logged_seed = seed + 1")
    assert replay.returncode == 1 and "Likely causes:\n  - the job logs a derived seed" in replay.stdout


@pytest.mark.parametrize(
    ("other", "status", "words"),
    [
        ("log('opt_name', 'other'); log('loss', seeded()); log('loss', 1)", 0, "agree exactly in 1 logged result."),
        ("log('loss', seeded() * float(os.environ['FACTOR']))", 1, ", by 0.2 of its size"),
        ("log('loss', 9, step_num=1); log('loss', seeded())", 0, "agree exactly in 1 logged result."),
        ("log('accuracy', seeded())", 2, "They have none in common"),
    ],
)
def test_commands_without_steps_are_compared_by_their_results(other, status, words):
    against = f"FACTOR=1.25 {shlex.join([sys.executable, str(JOB), other])}"
    done = reproduce("log('opt_name', 'one'); log('loss', seeded())", "--against", against)
    assert done.returncode == status and words in done.stdout and "only their logged results" in done.stdout


def test_the_other_command_is_named_if_it_fails():
    done = reproduce(SOUND, "--against", "false")
    assert done.returncode == 2 and "the other command failed" in done.stderr


def test_text_from_a_log_stays_text():
    assert "\x1b" not in reproduce("log('\\x1b[2Jloss', f'\\x1b[2J{unseeded()}')").stdout


def test_the_records_of_several_ranks_may_come_in_any_order():
    for name, order in ("a", [1, 2, 3]), ("b", [2, 1, 3]), ("c", [2, 1, 4]):
        code = f"[log('loss', each) for each in {order}]"
        Path(name).write_text(run(sys.executable, JOB, code, env={"MLPTOOLS_SEED": "1"}).stdout)

    def differing(other, has_ranks):
        pairs = paired_records(LoggedValues("a").by_key, LoggedValues(other).by_key, False, has_ranks)
        return [pair.first.record.value for pair in pairs if pair.differs]

    assert (differing("b", False), differing("b", True), differing("c", True)) == ([1, 2], [], [3])


def test_a_past_log_is_replayed_however_it_was_saved():
    past = run(sys.executable, JOB, SOUND, env={"MLPTOOLS_SEED": "77"}).stdout
    Path("past.log.gz").write_bytes(gzip.compress("".join(f"0: {line}\r\n" for line in past.splitlines()).encode()))
    assert "It matches 2 results of past.log.gz." in succeeded(reproduce(SOUND, "--from", "past.log.gz")).stdout
    changed = reproduce("log('train_loss', seeded() + 1)", "--from", "past.log.gz")
    assert changed.returncode == 1 and "but not past.log.gz: train_loss differs first at line 5" in changed.stdout
    unrelated = reproduce("log('other', seeded())", "--from", "past.log.gz")
    assert unrelated.returncode == 2 and "logged no result that past.log.gz has" in unrelated.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no command to reproduce"),
        (["--", "no-such-program"], "no-such-program is not a program"),
        (["--from", "absent.log", "--", "true"], "absent.log: No such file"),
        (["--from", __file__, "--", "true"], "has no seed record"),
        (["--against", "", "--", "true"], "--against is empty"),
        (["--against", "python 'a", "--", "true"], "no closing quotation"),
        (["--against", "no-such-program -x", "--", "true"], "no-such-program is not a program"),
        (["--against", "true", "--from", __file__, "--", "true"], "give one of them"),
        (["--seed", "-1", "--", "true"], "'-1' is not a whole number"),
        (["--nproc", 2, "--own-ranks", "--", "true"], "not allowed with"),
    ],
)
def test_bad_input_is_named(arguments, cause, scratch):
    done = cli("reproduce", *arguments)
    assert done.returncode == 2 and cause in done.stderr and not any(scratch.iterdir())


def test_a_failed_job_is_no_answer_and_its_output_is_kept():
    done = reproduce("raise ValueError('no such shard')")
    assert done.returncode == 2 and "the job failed" in done.stderr and "no such shard" in done.stderr
    assert "Traceback" in Path(done.stderr.split()[-1]).read_text()


@pytest.mark.parametrize(
    ("release", "words"),
    [("d05c8c0", "to replay the log's random streams"), ("01523b6", "if a Run of mlptools 0.1 wrote it")],
)
def test_an_older_log_is_told_the_option_that_replays_it(release, words):
    code = "import llama, random\nwith llama.new_run() as run: run.start(); run.advance(12288); run.accuracy(random.random())"
    past, path = TESTS / f"released/{release}/series/result_0.txt", python_path(TESTS / "stand_in/no_torch", PROGRAMS)
    done = cli("reproduce", "--from", past, "--", sys.executable, "-c", code, env=path)
    assert done.returncode == 1 and f"{words}, pass per_rank=True" in done.stdout
