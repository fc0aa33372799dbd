"""setup_dist() ahead of real Lightning, on two CPU ranks."""

import os
import sys
from pathlib import Path

import pytest

import mlptools
from tests.helpers import MLPTOOLS, python, run, script, succeeded

PROGRAM = """
    import importlib, os, sys, torch, mlptools
    from pathlib import Path
    package, strategy, devices = sys.argv[1:]
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    mlptools.setup_dist(device="cpu")
    if devices == "1":
        os.environ["WORLD_SIZE"] = "8"
        del os.environ["WORLD_SIZE"]
    pl = importlib.import_module(package)

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
        def training_step(self, batch, batch_idx):
            Path(f"trained-{self.global_rank}-of-{torch.distributed.get_world_size()}").touch()
            return self.layer(batch).sum()
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    trainer = pl.Trainer(accelerator="cpu", devices=int(devices), strategy=strategy, max_steps=2, barebones=True)
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(8, 1)))
"""


def trained():
    return sorted(path.name for path in Path().glob("trained-*"))


@pytest.mark.parametrize(("package", "strategy"), [("lightning", "ddp"), ("pytorch_lightning", "ddp_fork")])
def test_its_own_launcher_stops_with_the_cause(package, strategy):
    done = run(sys.executable, script(PROGRAM), package, strategy, 2)
    assert done.returncode == 1 and "setup_dist() has already made a group of one rank" in done.stderr
    assert trained() == []


def test_fabric_stops_too():
    source = """
        import lightning, torch, mlptools
        mlptools.setup_dist(device="cpu")
        fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
        fabric.launch()
        fabric.setup(torch.nn.Linear(1, 1))
        open("trained-alone", "w")
    """
    assert "already made a group of one rank" in python(source).stderr and trained() == []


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
    succeeded(run(sys.executable, script(PROGRAM), "lightning", "ddp", 1))
    assert trained() == ["trained-0-of-1"]


def test_it_takes_over_the_group_of_another_launchers_ranks():
    succeeded(run(*MLPTOOLS, "launch", "--nproc", 2, "--", sys.executable, script(PROGRAM), "lightning", "ddp", 2))
    assert trained() == ["trained-0-of-2", "trained-1-of-2"]


def test_a_nodes_first_process_says_why_its_other_ranks_do_not_come():
    os.environ.update(NODE_RANK="0", WORLD_SIZE="4", MASTER_ADDR="localhost")
    with pytest.raises(mlptools.DistError, match="Lightning's own launcher starts a node's other ranks only later"):
        mlptools.setup_dist(timeout=1)
