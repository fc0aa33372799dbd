"""Stopping a job's ranks."""

from tests.helpers import TESTS, python, succeeded


def test_ranks_are_stopped_after_a_signal_has_cut_short_a_poll():
    assert succeeded(python(TESTS / "launch/programs/stop_after_a_broken_poll.py")).stdout == "Z\n"
