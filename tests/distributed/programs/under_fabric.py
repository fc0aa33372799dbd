"""Has Lightning's Fabric start two ranks of the function that the argument names."""

import contextlib
import json
import os
import sys
from pathlib import Path

import torch
from lightning.fabric import Fabric

import mlptools


def note_places():
    def place():
        return mlptools.get_rank(), mlptools.get_world_size(), mlptools.get_local_rank()

    places = [place()]
    fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    places.append(place())
    fabric.barrier()
    torch.distributed.destroy_process_group()
    Path(f"{fabric.global_rank}.json").write_text(json.dumps([*places, place()]))
    with contextlib.suppress(ChildProcessError):
        os.wait()


globals()[sys.argv[1]]()
