"""Save a run's state on each of two ranks, or go on from it.

To pin a release: python tests/released/states.py save FOLDER/states.pt
"""

import contextlib
import io
import json
import os
import random
import sys

import numpy
import torch

import mlptools

# The options of each script's Run, and the stream that it changes to once it has set itself up.
SCRIPTS = {
    "no option": ({}, None),
    "own": ({"per_rank": True}, None),
    "shared": ({"per_rank": False}, None),
    "shared, then stream 3": ({"per_rank": False}, 3),
}


def draws():
    return [random.random(), numpy.random.rand(), torch.rand(1, dtype=torch.float64).item()]


def script(options, stream, state=None):
    """Return a state from within the first block, and the draws of the set-up and of all that follows the state."""
    run = mlptools.Run("llama31_8b", seed=None if state else 11, log_file=os.devnull, check="off", **options)
    if state:
        run.load_state_dict(state)
    with run, contextlib.ExitStack() as first_block:
        drawn = draws()
        if stream is not None:
            mlptools.seed_everything(run.seed, stream=stream)
        run.start()
        first_block.enter_context(run.block())
        if not state:
            draws()
            run.advance(64)
            state = run.state_dict()
        drawn += draws()
        first_block.close()
        with run.block():
            drawn += draws()
        mlptools.seed_worker(0)
        drawn += draws()
        run.stop(False)
    return {"state": state, "draws": drawn}


def on_each_rank(saved=None):
    found = {}
    for name, (options, stream) in SCRIPTS.items():
        for rank in range(2):
            os.environ.update(RANK=str(rank), WORLD_SIZE="2")
            key = f"{name}, rank {rank}"
            with contextlib.redirect_stdout(io.StringIO()):
                found[key] = script(options, stream, saved and saved[key]["state"])
    return found


if __name__ == "__main__":
    action, path = sys.argv[1:]
    if action == "save":
        torch.save(on_each_rank(), path)
    else:
        print(json.dumps({key: each["draws"] for key, each in on_each_rank(torch.load(path)).items()}))
