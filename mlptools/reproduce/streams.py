"""Warn a job whose ranks have random streams of their own, but plainly need shared ones."""

import contextlib
import functools
import sys
from typing import Any

from mlptools import messages
from mlptools.reproduce.parallelism import dtensor_dimensions, live_objects, loaded, mesh_dimensions

_HARM = {
    "tensor": (
        "tensor parallelism needs equal weights and dropout within its group; pass per_rank=False, or call "
        "seed_everything(run.seed, stream=the data-parallel rank)"
    ),
    "replica": "the replicas of a device mesh need equal first weights, which FSDP leaves to you; pass per_rank=False",
    "sampler": (
        "Accelerate's seedable sampler needs one seed on all ranks, or it repeats some samples and leaves others out; "
        "pass per_rank=False, or give DataLoaderConfiguration data_seed=run.seed"
    ),
}


def warn_of_meshes(harmed: tuple[str, ...] = ("tensor", "replica")) -> None:
    """Warn if a device mesh has a dimension of one of these kinds."""
    kinds = mesh_dimensions()
    if "torch.distributed.tensor" in sys.modules:  # a mesh need not name its dimensions, but its tensors show them
        kinds |= dtensor_dimensions(live_objects(loaded("torch.nn", "Module")))
    if kind := next((each for each in harmed if each in kinds), None):
        _warn(kind)


def warn_of_seedable_samplers(torch_seed: int, until: contextlib.ExitStack) -> None:
    """Warn if Accelerate shuffles with this rank's own `torch_seed`, now or before `until` is closed."""
    sampler_class = loaded("accelerate.data_loader", "SeedableRandomSampler")
    if not sampler_class:
        return
    for each in live_objects((sampler_class, loaded("accelerate", "Accelerator"))):
        if isinstance(each, sampler_class):
            is_harmed = each.initial_seed == torch_seed
        else:
            config = getattr(each, "dataloader_config", None)  # which Accelerate has from 0.28 on
            is_harmed = each.use_seedable_sampler and getattr(config, "data_seed", None) is None
        if is_harmed:
            _warn("sampler")
            return

    # Loaders are often made on the clock, as the rules ask, and Accelerate offers no hook for that.
    original = sampler_class.__init__

    @functools.wraps(original)
    def initialise(sampler: Any, *args: Any, **kwargs: Any) -> None:
        original(sampler, *args, **kwargs)
        if sampler.initial_seed == torch_seed:
            sampler_class.__init__ = original
            _warn("sampler")

    sampler_class.__init__ = initialise
    until.callback(setattr, sampler_class, "__init__", original)


def _warn(kind: str) -> None:
    messages.warn(f"each rank has random streams of its own, but {_HARM[kind]}")
