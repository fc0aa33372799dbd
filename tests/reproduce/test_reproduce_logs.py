"""mlptools reproduce on jobs that only log, which need no torch."""

import gzip
import json
import os
import sys
from pathlib import Path

import pytest

from mlptools.reproduce.differences import paired_records
from mlptools.reproduce.logged_values import LoggedValues
from tests.helpers import PROGRAMS, TESTS, cli, python_path, run, succeeded

JOB = TESTS / "reproduce/programs/logging_job.py"
SOUND = "log('train_loss', seeded()); log('eval_accuracy', float('nan'), samples_count=8)"

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def scratch(own_folder_and_environment):
    os.mkdir("scratch")
    os.environ["TMPDIR"] = os.path.abspath("scratch")


def reproduce(code, *options):
    return cli("reproduce", *options, "--", sys.executable, JOB, code)


def test_times_and_speeds_are_left_out():
    names = ["throughput", "train_step_time", "stepTime", "samples/sec", "tokens/s", "latency_p99", "max_memory_gb"]
    times = f"dict.fromkeys({names}, unseeded())"
    code = (
        f"{SOUND}; [log(*each) for each in {times}.items()]; log('tracked_stats', {times} | {{'loss': 1}}, **{times})"
    )
    done = succeeded(reproduce(code, "--steps", 5))
    assert done.stdout.startswith("The job repeats its 3 logged results exactly, and another seed differs.\n")
    assert "note: --steps had no effect" in done.stdout and os.listdir("scratch") == []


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
        ("log('train_samples', 9)", 2, None, None, "There is nothing to compare"),
    ],
)
def test_the_answer_as_json(code, status, key, seed_matters, words):
    done = reproduce(code, "--seed", 3, "--format", "json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["schema"], answer["ok"], answer["seed"]) == (status, 1, False, 3)
    assert answer["first_difference"] == (key and {"rank": 0, "step": None, "part": "record", "key": key})
    assert answer["seed_matters"] is seed_matters and words in answer["answer"]
    assert bool(answer["causes"]) == (status == 1)


def test_text_from_a_log_stays_text():
    assert "\x1b" not in reproduce("log('\\x1b[2Jloss', f'\\x1b[2J{unseeded()}')").stdout


def test_the_records_of_several_ranks_may_come_in_any_order():
    for name, order in ("a", [1, 2, 3]), ("b", [2, 1, 3]), ("c", [2, 1, 4]):
        code = f"[log('loss', each) for each in {order}]"
        Path(name).write_text(run(sys.executable, JOB, code, env={"MLPTOOLS_SEED": "1"}).stdout)

    def differing(other, has_ranks):
        pairs = paired_records(LoggedValues("a"), LoggedValues(other), False, has_ranks)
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
        (["--seed", "-1", "--", "true"], "'-1' is not a whole number"),
        (["--nproc", 2, "--own-ranks", "--", "true"], "not allowed with"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    done = cli("reproduce", *arguments)
    assert done.returncode == 2 and cause in done.stderr and os.listdir("scratch") == []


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
