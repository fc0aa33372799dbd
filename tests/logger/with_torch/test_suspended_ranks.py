"""Suspending and resuming a run, and its schedule, on several ranks."""

import shlex
import sys

from tests.helpers import cli, succeeded
from tests.logger.jobs import EVALUATE, TRAIN, assert_is_one_run_dated_back
from tests.ranks import outcomes

LAUNCH = [sys.executable, "-m", "mlptools", "launch", "--nproc", "2", "--"]


def test_two_ranks_train_and_two_others_evaluate():
    job = " && ".join(shlex.join([*LAUNCH, *command]) for command in (TRAIN, EVALUATE))
    done = succeeded(cli("launch", "--runs", 1, "--out", "results", "--own-ranks", "--", "sh", "-c", job))
    assert_is_one_run_dated_back("results/result_0.txt")
    assert "mlptools: warning" not in done.stdout + done.stderr


def test_every_rank_raises_if_rank_0_cannot_resume():
    found = outcomes(2, "setup_dist(); Run.resume('absent')")
    assert "no such file" in found[0][1] and "rank 0 cannot resume" in found[1][1]


def test_every_rank_knows_the_schedule_though_only_rank_0_has_logged_the_batch_size():
    source = """
        setup_dist()
        with Run("llama31_8b", check="off") as run:
            ssd_print("global_batch_size", 32)
            run.start()
            if get_rank() == 1:  # alone, as it needs no other rank
                assert [step for step in range(1, 800) if run.advance(32) or run.should_evaluate()] == [384, 768]
            run.stop(False)
    """
    found = outcomes(2, source)
    assert [status for status, _ in found] == [0, 0], found
