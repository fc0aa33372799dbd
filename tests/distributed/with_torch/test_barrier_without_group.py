"""A timed barrier among several ranks that have no process group."""

import pytest

from tests.helpers import TESTS, python, succeeded
from tests.warm import warm

RANK = {"RANK": "1", "WORLD_SIZE": "2"}
STRICT = {"MLPTOOLS_CHECK": "strict"}
WORDS = "barrier() synchronised nothing"


@pytest.mark.parametrize(
    ("variables", "timeout", "status", "times_said"),
    [(RANK, 5, 0, 1), (RANK | STRICT, 5, 1, 1), (RANK | STRICT, None, 0, 0), (STRICT, 5, 0, 0)],
)
def test_it_warns_once_and_fails_in_strict_mode(variables, timeout, status, times_said):
    done = python(f"from mlptools import barrier\nfor _ in range(2): barrier(timeout={timeout})", env=variables)
    assert (done.returncode, done.stderr.count(WORDS)) == (status, times_said)
    assert ("DistError" in done.stderr) == bool(status)


def test_a_ranks_children_are_not_failed():
    done = succeeded(warm(TESTS / "distributed/programs/children_at_a_barrier.py", env=RANK | STRICT))
    assert done.stdout.split() == ["passed"] * 3
    assert done.stderr.count(WORDS) == 1  # from the pool's process, which cannot be told from a spawned rank
