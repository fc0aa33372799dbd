"""Read the settings that a trainer really uses, and hold them against the declared ones."""

import math
import re
from collections.abc import Mapping, Sized
from numbers import Real
from typing import Any, NamedTuple

from torch.utils.data import IterableDataset

from mlptools.distributed.ranks import warn_on_rank_0


class Batching(NamedTuple):
    """How the samples of one optimizer step are divided."""

    micro_batch: int
    accumulation: int
    replicas: int  # the ranks that get different data

    @property
    def global_batch(self) -> int:
        return self.micro_batch * self.accumulation * self.replicas

    def settings(self) -> dict[str, Any]:
        return {
            "global_batch_size": self.global_batch,
            "micro_batch_size": self.micro_batch,
            "gradient_accumulation_steps": self.accumulation,
        }


def loader_batch_size(loader: Any) -> int | None:
    """Return the size of a DataLoader's full batches, or None if it leaves the batching to its data set."""
    size: int | None = getattr(getattr(loader, "batch_sampler", None), "batch_size", None)
    return size


def dataset_size(loader: Any) -> int | None:
    """Return the number of samples in a DataLoader's data set, or None for a stream or a set of ready batches."""
    dataset = getattr(loader, "dataset", None)
    if isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset) and loader_batch_size(loader):
        return len(dataset)
    return None


def schedule_settings(scheduler: Any) -> dict[str, Any]:
    """Return the settings of a schedule from `transformers.get_scheduler`. Other schedules do not tell theirs."""
    factor = next(iter(getattr(scheduler, "lr_lambdas", ())), None)
    name = getattr(getattr(factor, "func", None), "__name__", "")
    if not (match := re.fullmatch(r"_get_(\w+)_schedule_with_warmup_lr_lambda", name)):
        return {}
    shape, options = match[1], factor.keywords  # type: ignore[union-attr]
    warmup, total = options["num_warmup_steps"], options.get("num_training_steps")
    found = {
        "opt_learning_rate_warmup_steps": warmup,
        "opt_learning_rate_decay_schedule": shape if shape == "constant" else f"{shape} with linear warmup",
    }
    if total is not None:
        found |= {"opt_learning_rate_training_steps": total, "opt_learning_rate_decay_steps": total - warmup}
    if shape in ("linear", "cosine"):
        found["opt_end_learning_rate"] = scheduler.base_lrs[0] * factor(total)  # type: ignore[misc]
    return found


def reconciled(declared: Mapping[str, Any], in_use: Mapping[str, Any]) -> dict[str, Any]:
    """Return all the settings, with the value in use wherever it differs from the declared one, and warn of each."""
    settings = dict(declared)
    for key, value in in_use.items():
        if key in declared and _is_same(declared[key], value):
            continue
        if key in declared:
            warn_on_rank_0(
                f"{key} is declared as {declared[key]!r}, but the trainer uses {value!r}; {value!r} is logged"
            )
        settings[key] = value
    return settings


def _is_same(declared: Any, used: Any) -> bool:
    if isinstance(declared, float | Real) and isinstance(used, float):
        return math.isclose(declared, used, rel_tol=1e-7)  # an optimizer may hold it in float32
    return bool(declared == used)
