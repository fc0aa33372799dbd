"""Ranks under Lightning's own launcher, which sets no RANK."""

import json
from pathlib import Path

import pytest

from tests.helpers import TESTS, succeeded
from tests.warm import warm


@pytest.mark.matrix
def test_each_process_knows_its_rank_before_in_and_after_the_group():
    pytest.importorskip("lightning", reason="needs Lightning")
    succeeded(warm(TESTS / "distributed/programs/under_fabric.py", "note_places", imported="lightning"))
    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in range(2))
    assert first == [[0, 1, 0], [0, 2, 0], [0, 2, 0]] and second == [[1, 2, 1]] * 3
