"""Read the settings that a trainer really uses, and hold them against the declared ones."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

from mlptools.distributed.ranks import current_group, warn_on_rank_0
from mlptools.parallelism import is_dtensor, megatron_state
from mlptools.run.optimizer import wrapped_optimizers

_MESH_NAMES = {"tp": "tensor", "pp": "pipeline", "cp": "context", "ep": "expert"}
_LORA_FIELDS = {  # of PEFT's configuration: the value, and the layers that have another
    "lora_rank": ("r", "rank_pattern"),
    "lora_alpha": ("lora_alpha", "alpha_pattern"),
    "lora_dropout": ("lora_dropout", ""),
}


def parallelism_settings(model: Any, mesh: Any = None) -> dict[str, Any]:
    """Return the degrees of parallelism in Megatron's state, else those that `mesh` or the weights' own meshes name."""
    if state := megatron_state():
        return {
            "tensor_parallelism": state.get_tensor_model_parallel_world_size(),
            "pipeline_parallelism": state.get_pipeline_model_parallel_world_size(),
            "context_parallelism": state.get_context_parallel_world_size(),
            "expert_parallelism": state.get_expert_model_parallel_world_size(),
        }
    found: dict[str, int] = {}
    for each in {mesh, *(weight.device_mesh for weight in model.parameters() if is_dtensor(weight))} - {None}:
        for name, size in zip(each.mesh_dim_names or (), each.shape, strict=False):
            if (kind := _MESH_NAMES.get(name.lower(), name.lower().removesuffix("_parallel"))) in _MESH_NAMES.values():
                found[f"{kind}_parallelism"] = max(size, found.get(f"{kind}_parallelism", 1))
    return found


def are_replicas_known(replicas: int, settings: Mapping[str, Any]) -> bool:
    """Tell whether a trainer's count of replicas allows for the ranks that, by the settings, share one model."""
    degrees = (settings.get(f"{kind}_parallelism") for kind in ("tensor", "pipeline", "context"))
    sharing, ranks = math.prod(each for each in degrees if type(each) is int and each > 0), current_group().size
    return sharing == 1 or ranks % sharing != 0 or replicas * sharing == ranks


def lora_settings(model: Any) -> dict[str, Any]:
    """Return the rank, alpha and dropout of PEFT's active LoRA adapters, each if all their layers have the same."""
    holder = next((each for each in model.modules() if isinstance(getattr(each, "peft_config", None), dict)), None)
    if holder is None:
        return {}
    active = getattr(holder, "active_adapter", None)
    configs = [each for name, each in holder.peft_config.items() if name == active or not isinstance(active, str)]
    found = {}
    for key, (name, exceptions) in _LORA_FIELDS.items():
        values = {None if getattr(each, exceptions, None) else getattr(each, name, None) for each in configs}
        found[key] = values.pop() if len(values) == 1 else None
    return found


def megatron_clip_norm(optimizer: Any) -> float | None:
    """Return the norm to which Megatron's optimizer clips the gradients, or None for any other optimizer."""
    configs = (getattr(each, "config", None) for each in wrapped_optimizers(optimizer))
    return next((float(each.clip_grad) for each in configs if each is not None and hasattr(each, "clip_grad")), None)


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
