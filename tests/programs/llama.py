"""Logs a llama31_8b run through Run, with no training. Arguments are KEY=JSON settings to change."""

import importlib.util
import json
import os
import sys
from pathlib import Path

import mlptools

sys.path.insert(0, str(Path(__file__).parents[2]))
from compliance.make_samples import LLAMA_SETTINGS


def new_run(changes=None, **options):
    changes = changes or {key: json.loads(value) for key, _, value in (each.partition("=") for each in sys.argv[1:])}
    options = {"org": "SampleOrg", "platform": "test", "cache_cleared": True, "ruleset": "6.1.0"} | options
    return mlptools.Run("llama31_8b", hyperparameters=LLAMA_SETTINGS | changes, **options)


def train(run):
    for loss in (4.0, 3.2):
        with run.block():
            run.advance(12288)
        with run.evaluation():
            run.accuracy(loss)


if __name__ == "__main__":
    if has_torch := importlib.util.find_spec("torch"):
        mlptools.setup_dist(device="cpu")
    with new_run(**json.loads(os.environ.get("RUN_OPTIONS", "{}"))) as run:
        run.start()
        train(run)
        run.stop()
    place = [mlptools.get_world_size(), mlptools.get_local_rank(), mlptools.get_local_size()]
    Path(f"rank-{mlptools.get_rank()}.json").write_text(json.dumps([run.seed, *place]))
    if has_torch:
        mlptools.cleanup_dist()
