"""setup_dist() ahead of real Lightning, on two CPU ranks."""

import os
from pathlib import Path

import pytest

import mlptools
from tests.helpers import TESTS, succeeded
from tests.warm import warm, warm_cli, warm_python

PROGRAM = TESTS / "distributed/programs/lightning_after_setup.py"


def trained():
    return sorted(path.name for path in Path().glob("trained-*"))


def test_the_callback_stops_a_rank_that_would_train_alone():
    done = warm(PROGRAM, 2, "with the callback", imported="lightning")
    assert done.returncode and trained() == []
    assert "setup_dist() has already made a group of one rank" in done.stderr


def test_a_rank_that_lightning_starts_beside_the_lone_group_does_not_wait_for_it():
    mlptools.setup_dist(device="cpu")
    try:
        further = {"NODE_RANK": "0", "LOCAL_RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "localhost"}
        done = warm("import mlptools; mlptools.setup_dist(timeout=5)", env=further)
    finally:
        mlptools.cleanup_dist()
    assert "already made a group of one rank" in done.stderr


def test_one_device_trains():
    succeeded(warm(PROGRAM, 1, imported="lightning"))
    assert trained() == ["trained-0-of-1"]


def test_it_takes_over_the_group_of_another_launchers_ranks():
    succeeded(warm_cli("launch", "--nproc", 2, "--", *warm_python("lightning"), PROGRAM, 2))
    assert trained() == ["trained-0-of-2", "trained-1-of-2"]


def test_a_nodes_first_process_says_why_its_other_ranks_do_not_come():
    os.environ.update(NODE_RANK="0", WORLD_SIZE="4", MASTER_ADDR="localhost")
    with pytest.raises(mlptools.DistError, match="Lightning's own launcher starts a node's other ranks only later"):
        mlptools.setup_dist(timeout=1)
