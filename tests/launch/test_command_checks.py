"""What is wrong with a command is named before it starts."""

from pathlib import Path

import pytest

from mlptools.launch.command_checks import inner_launcher
from tests.helpers import cli, succeeded
from tests.series.jobs import files


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (b"echo hi\n", "does not begin with a #! line"),
        (b"#!/bin/bash\r\necho hi\r\n", "Windows line ends"),
        (b"#!/opt/none/python\n", "names /opt/none/python, which is not there"),
    ],
)
def test_a_script_that_cannot_start(script, words):
    Path("job.sh").write_bytes(script)
    Path("job.sh").chmod(0o755)
    done = cli("launch", "--out", "out", "--", "./job.sh")
    assert done.returncode == 2 and words in done.stderr and not files()


def test_a_pod_is_told_the_command_that_joins_the_others():
    pod = {"PET_NNODES": "2", "PET_NODE_RANK": "1", "RANK": "1", "WORLD_SIZE": "4"}
    assert "mlptools launch --own-ranks -- torchrun" in succeeded(cli("launch", "--", "true", env=pod)).stderr
    assert succeeded(cli("launch", "--own-ranks", "--", "true", env=pod)).stderr == ""


def test_an_inner_launcher_is_found_in_the_scripts_that_a_command_calls():
    Path("outer.sh").write_text("# no srun here\n./inner.sh\n")
    Path("inner.sh").write_text("python train.py --name srun-test\n")
    assert inner_launcher(["bash", "outer.sh"]) is None
    Path("inner.sh").write_text("/usr/bin/mpirun -n 2 python train.py\n")
    assert inner_launcher(["bash", "outer.sh"]) == "mpirun"
    assert inner_launcher(["python", "-m", "torch.distributed.run", "train.py"]) == "torch.distributed.run"
