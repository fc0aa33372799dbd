"""Ranks under Lightning's own launcher, which sets no RANK."""

import json
import sys
from pathlib import Path

import pytest

from tests.helpers import run, script, succeeded


def test_each_process_knows_its_rank_before_in_and_after_the_group():
    pytest.importorskip("lightning", reason="needs Lightning")
    source = """
        import contextlib, json, os, mlptools, torch
        from lightning.fabric import Fabric

        def place():
            return mlptools.get_rank(), mlptools.get_world_size(), mlptools.get_local_rank()

        places = [place()]
        fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
        fabric.launch()
        places.append(place())
        fabric.barrier()
        torch.distributed.destroy_process_group()
        with open(f"{fabric.global_rank}.json", "w") as file:
            json.dump([*places, place()], file)
        with contextlib.suppress(ChildProcessError):
            os.wait()
    """
    succeeded(run(sys.executable, script(source)))
    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in range(2))
    assert first == [[0, 1, 0], [0, 2, 0], [0, 2, 0]] and second == [[1, 2, 1]] * 3
