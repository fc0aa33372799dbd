"""Long waits, and answers from rank 0, on real ranks: when a rank is late or dead, or the store is no use."""

from pathlib import Path

import pytest

from tests.helpers import TESTS, wait_until
from tests.ranks import answers, outcomes, outputs, ranks

PROGRAM = TESTS / "distributed/programs/waiting_ranks.py"


def warnings(found):
    assert [status for status, _ in found] == [0] * len(found), found
    return [
        line.removeprefix("mlptools: warning: ")
        for _, output in found
        for line in output.splitlines()
        if "mlptools: " in line
    ]


@pytest.mark.parametrize("join", ["setup_dist", "a FileStore"])
def test_each_long_wait_names_the_late_rank_and_its_host_once(join):
    said = warnings(outcomes(3, PROGRAM, "be_late_in_turn", join, MLPTOOLS_WAIT_SECONDS="2"))
    assert sorted(line.partition(" at ")[0] for line in said) == [
        "rank 0 on node0 has not arrived after 2 s in run.accuracy()",
        "rank 1 on node1 has not arrived after 2 s in barrier()",
        "rank 2 on node2 has not arrived after 2 s in run.start()",
    ]


def test_a_short_wait_does_not_touch_the_store():
    assert answers(2, PROGRAM, "count_uses_of_the_store_in_short_waits") == [0, 0]


def test_a_store_that_is_frozen_does_not_silence_the_warning():
    with ranks(2, PROGRAM, "freeze_rank_0", MLPTOOLS_WAIT_SECONDS="0.5"):
        wait_until(lambda: "rank 1 has waited 0.5 s in barrier()" in Path("output-1").read_text())


def test_the_death_of_rank_0_is_no_answer():
    _, (status, output) = outcomes(2, PROGRAM, "ask_a_rank_0_that_dies")
    assert status == 1 and "DistError: rank 0 did not answer" in output and "answered True" not in output


@pytest.mark.parametrize("error", [SystemExit(0), ZeroDivisionError()], ids=repr)
def test_rank_0_says_that_it_has_left_the_run(error):
    _, (status, output) = outcomes(2, PROGRAM, "ask_a_rank_0_that_raises", error)
    assert status == 1 and "DistError: rank 0 has left the run" in output and "answered True" not in output


@pytest.mark.parametrize(
    ("ending", "start"), [("close", "forkserver"), ("close and clean up", "forkserver"), ("none", "spawn")]
)
def test_a_slow_rank_gets_its_answer_although_the_run_ends_without_stop(ending, start):
    # With so much patience, rank 0 must hear of the other's leaving.
    found = outcomes(2, PROGRAM, "ask_late", ending, start=start, MLPTOOLS_WAIT_SECONDS="1000")
    assert warnings(found) == [] and all("answered True" in output for _, output in found)


@pytest.mark.parametrize(("baseline_ranks", "count"), [([0], 1), ([0, 1], 0)])
def test_an_answer_to_another_evaluation_draws_one_warning(baseline_ranks, count):
    assert [
        "for another samples_count" in line
        for line in warnings(outcomes(2, PROGRAM, "evaluate_a_baseline_on", baseline_ranks))
    ] == [True] * count


def test_rank_0_does_not_wait_for_ever_for_a_rank_that_has_died():
    outputs(2, PROGRAM, "lose_rank_1_after_an_answer", start="spawn", MLPTOOLS_WAIT_SECONDS="1")


def test_a_run_works_where_the_store_is_a_placeholder():
    zero, one = answers(2, PROGRAM, "run_without_a_store")
    assert zero == one and zero[1] == [False, True]
    assert "cannot keep its timeout" in Path("output-1").read_text()


@pytest.mark.parametrize("store", ["fake", "hash"])
@pytest.mark.parametrize("rank", [0, 1])
def test_one_process_rehearses_a_job_on_the_fake_backend(rank, store):
    assert answers(1, PROGRAM, "rehearse", rank, store) == [[5, False, rank == 0]]
