"""Long waits on real ranks: when a rank is late or dead, or the store is no use."""

from pathlib import Path

import pytest

from tests.helpers import TESTS, matrix, wait_until
from tests.ranks import answers, outcomes, ranks

PROGRAM = TESTS / "distributed/programs/waiting_ranks.py"


def warnings(found):
    assert [status for status, _ in found] == [0] * len(found), found
    return [
        line.removeprefix("mlptools: warning: ")
        for _, output in found
        for line in output.splitlines()
        if "mlptools: " in line
    ]


@pytest.mark.parametrize("join", ["setup_dist", matrix("a FileStore")])
def test_each_long_wait_names_the_late_rank_once_and_its_host_after_setup_dist(join):
    said = warnings(outcomes(3, PROGRAM, "be_late_in_turn", join, MLPTOOLS_WAIT_SECONDS="2"))
    hosts = [f" on node{rank}" if join == "setup_dist" else "" for rank in range(3)]
    assert sorted(line.partition(" at ")[0] for line in said) == [
        f"rank 0{hosts[0]} has not arrived after 2 s in run.accuracy()",
        f"rank 1{hosts[1]} has not arrived after 2 s in barrier()",
        f"rank 2{hosts[2]} has not arrived after 2 s in run.start()",
    ]


def test_a_rank_that_came_later_than_the_first_is_not_taken_for_absent():
    (said,) = warnings(outcomes(4, PROGRAM, "arrive_late_or_never", MLPTOOLS_WAIT_SECONDS="3"))
    assert said.startswith("rank 2 on node2 and rank 3 on node3 have not arrived after 3 s")


def test_no_rank_touches_the_store_until_its_wait_is_long():
    assert answers(2, PROGRAM, "count_uses_of_the_store_in_short_waits", MLPTOOLS_WAIT_SECONDS="10") == [0, 0]


def test_a_store_that_is_frozen_does_not_silence_the_warning():
    with ranks(2, PROGRAM, "freeze_rank_0", MLPTOOLS_WAIT_SECONDS="0.5"):
        wait_until(lambda: "rank 1 has waited 0.5 s in barrier()" in Path("output-1").read_text())


@pytest.mark.parametrize("error", [None, SystemExit(0), ZeroDivisionError()], ids=repr)
def test_a_rank_0_that_has_gone_is_no_answer(error):
    _, (status, output) = outcomes(2, PROGRAM, "ask_a_rank_0_that_ends", error)
    assert status == 1 and "could not meet the others in run.accuracy()" in output and "answered True" not in output


def test_a_slow_rank_gets_its_answer_although_the_run_ends_without_stop():
    found = outcomes(2, PROGRAM, "ask_late", start="spawn")
    assert warnings(found) == [] and all("answered True" in output for _, output in found)


def test_a_run_works_where_the_store_is_a_placeholder():
    zero, one = answers(2, PROGRAM, "run_without_a_store")
    assert zero == one and zero[1] == [False, True]
    assert "cannot keep its timeout" in Path("output-1").read_text()


@pytest.mark.parametrize("store", ["fake", "hash"])
@pytest.mark.parametrize("rank", [0, 1])
def test_one_process_rehearses_a_job_on_the_fake_backend(rank, store):
    assert answers(1, PROGRAM, "rehearse", rank, store) == [[5, False, True]]
