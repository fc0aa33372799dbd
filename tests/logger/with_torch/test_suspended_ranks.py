"""Suspending and resuming a run, and its schedule, on several ranks."""

import shlex

import pytest

from tests.helpers import TESTS, cli, succeeded
from tests.logger.jobs import EVALUATE, TRAIN, assert_is_one_run_dated_back
from tests.ranks import outcomes, outputs
from tests.warm import WARM_MLPTOOLS, warm_python

PROGRAM = TESTS / "logger/programs/run_ranks.py"
LAUNCH = [*WARM_MLPTOOLS, "launch", "--nproc", "2", "--", *warm_python()]


@pytest.mark.usefixtures("unflushed_cache_is_ignored")
def test_two_ranks_train_and_two_others_evaluate():
    job = " && ".join(shlex.join([*LAUNCH, *command[1:]]) for command in (TRAIN, EVALUATE))
    done = succeeded(cli("launch", "--runs", 1, "--out", "results", "--own-ranks", "--", "sh", "-c", job))
    assert_is_one_run_dated_back("results/result_0.txt")
    assert "mlptools: warning" not in done.stdout + done.stderr


def test_every_rank_raises_if_rank_0_cannot_resume():
    found = outcomes(2, PROGRAM, "resume_an_absent_log")
    assert "no such file" in found[0][1] and "rank 0 cannot resume" in found[1][1]


def test_every_rank_knows_the_schedule_though_only_rank_0_has_logged_the_batch_size():
    outputs(2, PROGRAM, "ask_for_the_schedule_on_rank_1")
