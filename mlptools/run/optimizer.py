"""Read a live optimizer's settings, under the keys that a benchmark's rules ask for."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from mlptools import messages
from mlptools.logger.values import plain
from mlptools.run.rulebook import Rulebook

# AdamW goes before Adam, whose name it contains.
_FAMILIES = ("adamw", "adagrad", "lamb", "lars", "sgd", "adam")
_DECOUPLED_DECAY_FLAGS = ("decoupled_weight_decay", "adam_w_mode")  # torch's, and Apex's or DeepSpeed's

# The official spellings of each setting. {} stands for the optimizer's family, and the first is the usual one.
_KEYS = {
    "lr": ("opt_base_learning_rate", "{}_opt_base_learning_rate", "opt_lr"),
    "beta_1": ("opt_{}_beta_1", "opt_adam_beta_1"),
    "beta_2": ("opt_{}_beta_2", "opt_adam_beta_2"),
    "eps": ("opt_{}_epsilon", "opt_adam_epsilon", "opt_epsilon", "{}_epsilon", "opt_eps"),
    "weight_decay": ("opt_{}_weight_decay", "opt_weight_decay", "opt_{}_weight_decay_rate", "{}_opt_weight_decay"),
    "momentum": ("opt_momentum", "{}_opt_momentum"),
}
_ONLY_IF_ASKED = {
    "betas": ("opt_betas",),
    "amsgrad": ("opt_amsgrad",),
    "bias_correction": ("opt_bias_correction",),
    "grad_averaging": ("opt_grad_averaging",),
    "max_grad_norm": ("opt_max_grad_norm",),
    "lr_decay": ("opt_{}_learning_rate_decay",),
    "initial_accumulator_value": ("opt_{}_initial_accumulator_value",),
}


def optimizer_name(optimizer: Any) -> str:
    """Return the optimizer's algorithm in lower case, such as "adamw" for a FusedAdam with decoupled weight decay."""
    optimizer = _innermost(optimizer)
    names = [kind.__name__.lower() for kind in type(optimizer).__mro__]
    for name in names:
        # Adamax, NAdam, RAdam and ASGD are other algorithms than those in their names.
        if family := next((each for each in _FAMILIES if re.search(rf"(?<!^[nra]){each}(?!ax)", name)), None):
            flags = [vars(optimizer), *optimizer.param_groups[:1]]
            is_decoupled = any(holder.get(flag) for holder in flags for flag in _DECOUPLED_DECAY_FLAGS)
            return "adamw" if family == "adam" and is_decoupled else family
    return names[0]


def optimizer_settings(optimizer: Any, wanted_keys: Collection[str]) -> dict[str, Any]:
    """Return the optimizer's name and settings, each under its spelling in `wanted_keys`, or else its usual one."""
    family, groups = optimizer_name(optimizer), [_settings_of(group) for group in _innermost(optimizer).param_groups]
    settings: dict[str, Any] = {"opt_name": family}
    for name, patterns in (_KEYS | _ONLY_IF_ASKED).items():
        values = [(group[name], group["size"]) for group in groups if group.get(name) is not None]
        spellings = [pattern.format(family) for pattern in patterns]
        usual = spellings[:1] if name in _KEYS else []
        for key in [each for each in spellings if each in wanted_keys] or usual if values else ():
            settings[key] = _main_value(key, values)
    return settings


def settings_to_log(optimizer: Any, name: str, rulebook: Rulebook, logged: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of the optimizer `name` that the log lacks, or contradicts, which draws a warning."""
    values = optimizer_settings(optimizer, rulebook.keys_with({"opt_name": name}))
    values["opt_name"] = rulebook.spelling_of_optimizer(name)
    if not is_recognised(optimizer):
        values = {key: value for key, value in values.items() if key not in logged}
    for key, value in values.items():
        if key in logged and logged[key] != value:
            messages.warn(f"{key} was logged as {logged[key]!r}, but the optimizer has {value!r}")
    return {key: value for key, value in values.items() if logged.get(key) != value}


def is_recognised(optimizer: Any) -> bool:
    """Tell whether an optimizer is of a known algorithm, and not a wrapper that may hide other settings."""
    inner = wrapped_optimizers(optimizer)[-1]
    is_torchs = type(inner).__module__.startswith("torch.optim.") and type(inner).__name__ != "Optimizer"
    return hasattr(inner, "param_groups") and (is_torchs or optimizer_name(inner) in _FAMILIES)


def wrapped_optimizers(optimizer: Any) -> list[Any]:
    """Return an optimizer and those that it wraps, as Lightning, Accelerate, NeMo, Megatron, DeepSpeed and torch do."""
    chained = getattr(optimizer, "chained_optimizers", None)  # Megatron's, whose `optimizer` raises if it has several
    inside = (
        chained[:1]
        if chained
        else (getattr(optimizer, name, None) for name in ("optimizer", "mcore_optimizer", "optim"))
    )
    inner = next((each for each in inside if hasattr(each, "param_groups") and each is not optimizer), None)
    return [optimizer] if inner is None else [optimizer, *wrapped_optimizers(inner)]


def _innermost(optimizer: Any) -> Any:
    if not hasattr(inner := wrapped_optimizers(optimizer)[-1], "param_groups"):
        raise TypeError(f"a {type(inner).__name__} is not an optimizer: it has no param_groups")
    return inner


def _settings_of(group: dict[str, Any]) -> dict[str, Any]:
    betas = dict(zip(("beta_1", "beta_2"), group.get("betas") or (), strict=False))
    # A scheduler changes lr, and keeps the peak rate beside it.
    rate = next((group[name] for name in ("max_lr", "initial_lr", "lr") if name in group), None)
    return group | betas | {"lr": rate, "size": sum(parameter.numel() for parameter in group["params"])}


def _main_value(key: str, values: list[tuple[Any, int]]) -> Any:
    """Return the value that holds for the most parameters. Groups that only turn weight decay off do not count."""
    values = [(plain(value, key), size) for value, size in values]
    if "weight_decay" in key:
        values = [pair for pair in values if pair[0]] or values
    main = max(values, key=lambda pair: sum(size for value, size in values if value == pair[0]))[0]
    if others := [value for value, size in values if value != main and size]:
        messages.warn_once(f"{key} is {main} for most parameters, which is logged, but {others[0]} for others")
    return main
