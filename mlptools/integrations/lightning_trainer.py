"""Read from Lightning's Trainer how it batches, clips and validates, and say where it cannot tell."""

import functools
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from mlptools.distributed.ranks import warn_on_rank_0
from mlptools.integrations.batching import KEYS, Batching, Seen, loader_batch_size, settle
from mlptools.integrations.in_use import are_replicas_known, megatron_clip_norm
from mlptools.parallelism import megatron_state
from mlptools.run.optimizer import is_recognised

_CALLBACK_HOOKS = ("on_after_backward", "on_before_optimizer_step")  # in which gradients can be clipped
_MODULE_HOOKS = (*_CALLBACK_HOOKS, "backward", "configure_gradient_clipping", "optimizer_step")
_LIGHTNINGS = ("lightning.", "pytorch_lightning.")


def takes_own_batches(trainer: Any) -> bool:
    """Tell whether a training step draws its batches from an iterator, as many as it likes. NeMo's strategy does."""
    return any(_has_iterator(type(each).training_step) for each in (trainer.lightning_module, trainer.strategy))


def batching_of(trainer: Any, loader: Any, measured: int | None, declared: Mapping[str, Any]) -> Batching:
    """Return the batch sizes to log. `measured` is the first dimension of the first batch, if that has come."""
    if state := megatron_state():
        replicas = state.get_data_parallel_world_size()
    else:
        replicas = (trainer.distributed_sampler_kwargs or {}).get("num_replicas", trainer.world_size)
    sampler, size, is_own = (
        getattr(loader, "batch_sampler", None),
        loader_batch_size(loader),
        takes_own_batches(trainer),
    )
    declared = {key: getattr(sampler, key) for key in KEYS[:2] if hasattr(sampler, key)} | dict(
        declared
    )  # as NeMo's has
    calls = trainer.accumulate_grad_batches if trainer.lightning_module.automatic_optimization or is_own else None
    seen = Seen(size or measured, bool(size) and not is_own, calls, replicas, are_replicas_known(replicas, declared))
    batching = settle(seen, declared)
    if is_own and not declared.keys() & {"global_batch_size", "gradient_accumulation_steps"}:
        warn_on_rank_0("the training step takes its own batches, and is taken to use one; declare global_batch_size")
    return batching


def clip_norm(trainer: Any) -> float | None:
    """Return the norm that gradients are clipped to: 0 if they are not, and None if the Trainer cannot tell."""
    optimizer, module, strategy = next(iter(trainer.optimizers), None), trainer.lightning_module, trainer.strategy
    if (norm := megatron_clip_norm(optimizer)) is not None:
        return norm
    if trainer.gradient_clip_val:
        return 0.0 if trainer.gradient_clip_algorithm == "value" else float(trainer.gradient_clip_val)
    is_plain = is_recognised(optimizer) and type(optimizer).__module__.startswith("torch.")
    others = any(_overrides(each, _CALLBACK_HOOKS) for each in trainer.callbacks)
    is_lightnings = all(type(each).__module__.startswith(_LIGHTNINGS) for each in (strategy, strategy.precision_plugin))
    may_clip = (
        _overrides(module, _MODULE_HOOKS) or others or takes_own_batches(trainer) or not (is_plain and is_lightnings)
    )
    return None if may_clip or not module.automatic_optimization or strategy.handles_gradient_accumulation else 0.0


def validation_calls(trainer: Any) -> Iterator[int] | None:
    """Return the numbers of training batches after which the Trainer will validate, or None if they cannot be told."""
    if not trainer.enable_validation:
        return iter(())
    every, per_epoch, epochs = trainer.val_check_batch, trainer.num_training_batches, trainer.check_val_every_n_epoch
    is_own = takes_own_batches(trainer)  # then the loader's length does not tell an epoch's steps
    if (
        not isinstance(every, int)
        or (is_own and every == per_epoch)
        or getattr(trainer, "_val_check_time_interval", None)
    ):
        return None
    if epochs is None or per_epoch == float("inf") or is_own:
        return itertools.count(every, every)
    starts = itertools.count((epochs - 1) * per_epoch, epochs * per_epoch) if every <= per_epoch else ()
    return (start + call for start in starts for call in range(every, per_epoch + 1, every))


@functools.cache
def _has_iterator(training_step: Any) -> bool:
    return "dataloader_iter" in inspect.signature(training_step).parameters


def _overrides(holder: Any, hooks: tuple[str, ...]) -> bool:
    """Tell whether any of a module's or a callback's hooks comes from other code than Lightning's."""
    return not all(str(getattr(getattr(holder, hook), "__module__", "")).startswith(_LIGHTNINGS) for hook in hooks)
