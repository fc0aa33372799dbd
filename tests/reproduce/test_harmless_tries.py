"""What a try does to the job's logs, files and Python."""

import json
import os
import sys
from pathlib import Path

import pytest

from mlptools.reproduce import changed_files
from tests.helpers import LOG, TESTS, cli, keys, python, python_path, script, succeeded

pytestmark = pytest.mark.slow

MLLOG = """
import logging, os, random
from mlperf_logging import mllog
{}
log, seed = mllog.get_mllogger(), int(os.environ.get("MLPTOOLS_SEED", 5))
log.event("seed", seed); log.start("run_start"); log.event("eval_accuracy", random.Random(seed).random())
"""
TRAINING = """
import mlptools
with mlptools.Run("qwen35_397b_grpo", check="off", log_file={}) as run:
    run.start(); run.advance(512); run.suspend()
"""
EVALUATION = """
import mlptools, os, random
with mlptools.Run.resume({}) as run:
    run.accuracy(random.Random(os.environ["MLPTOOLS_SEED"]).random()); run.stop(False)
"""


@pytest.fixture(autouse=True)
def without_torch(scratch):
    os.environ.update(python_path(TESTS / "stand_in/no_torch"))


def reproduce(source, *options):
    done = cli("reproduce", "--format", "json", *options, "--", sys.executable, script(source))
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "naming",
    [
        "mllog.config(filename='real.log')",
        "mllog.config(logger=(own := logging.Logger('own'))); own.addHandler(logging.FileHandler('real.log', 'w'))",
        "os.environ['COMPLIANCE_FILE'] = 'real.log'; from mlptools import ssd_print",
    ],
)
def test_the_log_that_is_replayed_is_left_alone(naming):
    succeeded(python(MLLOG.format(naming)))
    before = Path("real.log").read_bytes()
    answer = reproduce(MLLOG.format(naming), "--from", "real.log")
    assert answer["ok"] and "It matches 1 result" in answer["answer"]
    assert Path("real.log").read_bytes() == before and answer["changed_files"] == []


@pytest.mark.parametrize(
    "spoiling", ["open(LOG, 'w')", "open(LOG, 'a')", "os.remove(LOG)", "os.replace(__file__, LOG)"]
)
def test_a_job_that_would_spoil_a_log_by_itself_is_refused(spoiling, scratch):
    log = scratch / "real.log"
    log.write_text(before := succeeded(python(MLLOG.format(""))).stdout)
    done = cli("reproduce", "--", sys.executable, script(MLLOG.format(f"LOG = {str(log)!r}; {spoiling}")))
    assert done.returncode == 2 and f"would change {log}, which holds a real log" in done.stderr
    assert log.read_text() == before


def test_a_job_that_opens_its_log_by_name_is_told_where_that_is():
    done = cli("reproduce", "--", sys.executable, script(MLLOG.format("mllog.config(filename='a.log'); open('a.log')")))
    assert done.returncode == 2 and "a try keeps its logs in a folder of its own" in done.stderr


def test_a_log_that_is_a_stream_stays_one():
    source = MLLOG.format("mllog.config(logger=logging.Logger('own'), filename='/dev/stdout')")
    answer = reproduce(source + "log.event('loss', os.getpid())")
    assert "eval_accuracy" in keys(Path(answer["folder"], "try-1/output.txt"))


@pytest.mark.parametrize(
    ("name", "job"),
    [
        (LOG, TRAINING.format(None) + EVALUATION),
        ("a.log", TRAINING.format("'a.log'") + EVALUATION),
        ("a.log", EVALUATION),
    ],
    ids=["default name", "own name", "evaluation alone"],
)
def test_a_real_suspended_run_stays_suspended(name, job):
    succeeded(python(TRAINING.format(repr(name))))
    before = Path(name).read_bytes()
    answer = reproduce(job.format(repr(name)))
    assert answer["seed_matters"] and Path(name).read_bytes() == before and answer["changed_files"] == []


def test_other_files_are_named():
    for name in ("model.ckpt", "old.txt", "untouched.txt"):
        Path(name).write_text("of last week")
    writing = (
        "os.makedirs('out', exist_ok=True); open('out/\\x1b[2J', 'w'); open('model.ckpt', 'w').write('of this week')"
    )
    source = MLLOG.format(f"{writing}; os.path.exists('old.txt') and os.remove('old.txt')")
    done = succeeded(cli("reproduce", "--", sys.executable, script(source), env={"TMPDIR": os.getcwd()}))
    said = [line.partition("the tries ")[2] for line in done.stdout.splitlines() if "working folder" in line]
    assert said == ["changed model.ckpt", "deleted old.txt", "made out/\\x1b[2J"] and "read" not in done.stdout
    failed = cli("reproduce", "--", sys.executable, script("open('model.ckpt', 'w'); exit(1)"))
    assert failed.returncode == 2 and "the tries changed model.ckpt" in failed.stderr


def test_a_checkpoint_that_a_later_try_reads_is_named_wherever_it_lies(scratch):
    Path("data.txt").write_text("of last week")
    path = str(scratch / "last.ckpt")
    resuming = f"open('data.txt'); past = open({path!r}).read() if os.path.exists({path!r}) else ''"
    answer = reproduce(MLLOG.format(resuming) + f"log.event('loss', len(past)); open({path!r}, 'w').write('weights')")
    assert answer["causes"][0].startswith(f"the second try read {path}, which the first had written")
    assert f"try 2 read {path}, which an earlier try had written" in answer["notes"]


def test_of_a_large_folder_only_what_was_seen_twice_counts(monkeypatch, scratch):
    for name in ("top", "data/a", "data/deep/b"):
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        Path(name).touch()
    whole = changed_files.Snapshot.take(str(scratch))
    Path("top").write_text("new")
    monkeypatch.setattr(changed_files, "MOST_ENTRIES", 2)
    part = changed_files.Snapshot.take(str(scratch))
    assert not part.is_whole and part.changes_since(whole) == whole.changes_since(part) == {"top": "changed"}


def test_the_users_sitecustomize_runs_and_nothing_is_imported_ahead_of_the_job():
    os.mkdir("site")
    Path("site/sitecustomize.py").write_text("VALUE = 7")
    os.environ["PYTHONPATH"] = os.path.abspath("site")
    checks = "import sys, sitecustomize\nassert sitecustomize.VALUE == 7\n"
    checks += "assert not {'torch', 'numpy', 'logging', 'mlperf_logging', 'random', 'json'} & set(sys.modules)\n"
    assert reproduce(checks + MLLOG.format(""))["ok"]
