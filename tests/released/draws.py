"""Print the first draws that a seed gives each rank. To pin a release: python tests/released/draws.py"""

import contextlib
import importlib.util
import io
import json
import os
import random

import numpy

import mlptools

GENERATORS = {"random": random.random, "numpy": numpy.random.rand}
if importlib.util.find_spec("torch"):
    import torch

    GENERATORS["torch"] = lambda: torch.rand(1, dtype=torch.float64).item()


def in_a_run(seed, **options):
    with contextlib.redirect_stdout(io.StringIO()):
        mlptools.Run("llama31_8b", seed=seed, log_file=os.devnull, **options).open().close()


def in_training(seed, **options):
    run = mlptools.Run("llama31_8b", seed=seed, log_file=os.devnull, check="off", **options)
    with contextlib.redirect_stdout(io.StringIO()), run:
        for draw in GENERATORS.values():
            draw()
        run.start()
        with run.block():
            run.advance(8)
        run.stop(False)


def in_a_worker(seed, **options):
    mlptools.seed_everything(seed, **options)
    mlptools.seed_worker(1)


WAYS = {
    "seed_everything": mlptools.seed_everything,
    "seed_everything, shared": lambda seed: mlptools.seed_everything(seed, per_rank=False),
    "seed_everything, stream 5": lambda seed: mlptools.seed_everything(seed, stream=5),
    "Run": lambda seed: in_a_run(seed, per_rank=True),
    "Run, shared": lambda seed: in_a_run(seed, per_rank=False),
    "Run, in training": lambda seed: in_training(seed, per_rank=True),
    "Run, shared, in training": lambda seed: in_training(seed, per_rank=False),
}
if "torch" in GENERATORS:
    WAYS |= {"torch's worker": in_a_worker, "torch's worker, stream 5": lambda seed: in_a_worker(seed, stream=5)}


def draws():
    found = {}
    for way, apply in WAYS.items():
        for seed in (7, 2**64 - 1):
            for rank in range(3):
                os.environ.update(RANK=str(rank), WORLD_SIZE="3")
                apply(seed)
                for name, draw in GENERATORS.items():
                    found.setdefault(f"{way}: {name} from {seed}", []).append(draw())
    return found


if __name__ == "__main__":
    lines = (f" {json.dumps(name)}: {json.dumps(by_rank)}" for name, by_rank in draws().items())
    print("{\n" + ",\n".join(lines) + "\n}")
