"""The verdict that `launch --runs` reaches while a job runs is that of a check of its finished log."""

import os
from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import llama_run, text
from mlptools.series.supervision import Supervisor
from mlptools.submission.load.options import SubmissionOptions

PASSING = text(llama_run())
LOGS = {
    "passing": PASSING,
    "failing": text(llama_run(opt_name="sgd")),
    "cut off": PASSING[:-30],
    "no last newline": PASSING.rstrip(),
    "empty": "",
}


@pytest.fixture
def supervisor():
    return Supervisor("run.log", SubmissionOptions(), fails_fast=False)


@pytest.mark.parametrize("change", ["grows", "is rewritten", "is replaced"])
@pytest.mark.parametrize("name", LOGS)
def test_the_verdict_is_that_of_the_finished_log(supervisor, name, change):
    log, whole = Path("run.log"), LOGS[name]
    log.write_text(whole[: len(whole) // 2] if change == "grows" else text(llama_run(7, 3, start_ms=10**12)))
    supervisor.look()
    if change == "is replaced":
        log.unlink()
    log.write_text(whole)
    run = supervisor.finish().run
    assert run.result == mlptools.check_log(log) and run.log.is_finished == mlptools.read_run(log).is_finished


def test_a_deleted_log_does_not_pass(supervisor):
    Path("run.log").write_text(PASSING)
    supervisor.look()
    os.unlink("run.log")
    assert not supervisor.finish().run.result.ok
