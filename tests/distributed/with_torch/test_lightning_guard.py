"""setup_dist() ahead of real Lightning, on two CPU ranks."""

import os
import sys
from pathlib import Path

import pytest

import mlptools
from tests.helpers import MLPTOOLS, TESTS, python, run, succeeded

PROGRAM = TESTS / "distributed/programs/lightning_after_setup.py"


def trained():
    return sorted(path.name for path in Path().glob("trained-*"))


@pytest.mark.parametrize(("package", "strategy"), [("lightning", "ddp"), ("pytorch_lightning", "ddp_fork")])
def test_its_own_launcher_stops_with_the_cause(package, strategy):
    done = run(sys.executable, PROGRAM, package, strategy, 2)
    assert done.returncode == 1 and "setup_dist() has already made a group of one rank" in done.stderr
    assert trained() == []


def test_fabric_stops_too():
    done = python(PROGRAM.with_name("under_fabric.py"), "train_after_setup")
    assert "already made a group of one rank" in done.stderr and trained() == []


def test_a_rank_that_lightning_starts_beside_the_lone_group_does_not_wait_for_it():
    mlptools.setup_dist(device="cpu")
    try:
        further = {"NODE_RANK": "0", "LOCAL_RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "localhost"}
        done = python("import mlptools; mlptools.setup_dist(timeout=5)", env=further)
    finally:
        mlptools.cleanup_dist()
    assert "already made a group of one rank" in done.stderr


def test_the_guard_leaves_no_hook_behind():
    source = """
        import sys, torch, mlptools
        sys.addaudithook(lambda event, _: event == "sys.addaudithook" and print("an audit hook"))
        mlptools.setup_dist(device="cpu")
        mlptools.cleanup_dist()
        print(len(torch.nn.modules.module._global_module_registration_hooks))
    """
    assert succeeded(python(source)).stdout == "0\n"


def test_one_device_trains_and_the_script_may_set_the_variables_itself():
    succeeded(run(sys.executable, PROGRAM, "lightning", "ddp", 1))
    assert trained() == ["trained-0-of-1"]


def test_it_takes_over_the_group_of_another_launchers_ranks():
    succeeded(run(*MLPTOOLS, "launch", "--nproc", 2, "--", sys.executable, PROGRAM, "lightning", "ddp", 2))
    assert trained() == ["trained-0-of-2", "trained-1-of-2"]


def test_a_nodes_first_process_says_why_its_other_ranks_do_not_come():
    os.environ.update(NODE_RANK="0", WORLD_SIZE="4", MASTER_ADDR="localhost")
    with pytest.raises(mlptools.DistError, match="Lightning's own launcher starts a node's other ranks only later"):
        mlptools.setup_dist(timeout=1)
