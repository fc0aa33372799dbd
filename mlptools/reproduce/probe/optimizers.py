"""Read each rank's weights and gradients around every step, through torch's global optimizer hooks."""

import functools
import os
import sys
import traceback
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from mlptools import environment
from mlptools.distributed.conditions import process_conditions
from mlptools.distributed.devices import of_kind
from mlptools.distributed.ranks import known_world_size
from mlptools.reproduce.probe import models
from mlptools.reproduce.probe.journal import journal
from mlptools.reproduce.probe.readings import write_reading
from mlptools.reproduce.trace_files import Layout
from mlptools.untraced import untraced


def follow() -> None:
    """Hook into every optimizer of this process."""
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)
    models.notice_exchanges()
    journal().note("torch")


class _Call(NamedTuple):
    """One call of an optimizer's `step`."""

    step: int
    layout: Layout
    weights: list[Any]


class _Steps:
    """Follows the calls of `step`. Optimizers of different weights share a step, until one is updated again."""

    def __init__(self) -> None:
        self._call: _Call | None = None
        self._updated: dict[int, Any] = {}  # in the latest step; the tensors are held so that their ids stay theirs
        self._layouts: weakref.WeakKeyDictionary[Any, dict[Any, tuple[Layout, list[int]]]] = weakref.WeakKeyDictionary()
        self._survey: models.Survey | None = None  # made at most once in a step, as it takes a look at the heap

    def begin(self, optimizer: Any) -> _Call | None:
        self._call = None
        if not (weights := _weights_of(optimizer)):
            return None
        own = journal()
        if any(of_kind(kind).is_capturing() for kind in {each.device.type for each in weights}):
            own.note("captured")
            return None
        follows_other_model = optimizer not in self._layouts and own.has_just_warmed_up()
        if follows_other_model or any(id(each) in self._updated for each in weights):
            self._updated, self._survey = {}, None
        if not self._updated:
            own.end_if_done(known_world_size())
        step = own.steps - bool(self._updated)
        layout, order = self._layout_of(optimizer, weights, step)
        self._call = _Call(step, layout, [weights[index] for index in order])
        write_reading(step, "before", layout, self._call.weights)
        return self._call

    def finish(self) -> None:
        if call := self._call:
            write_reading(call.step, "after", call.layout, call.weights)
            self._updated |= {id(each): each for each in call.weights}
            journal().steps, self._call = call.step + 1, None

    def _layout_of(self, optimizer: Any, weights: list[Any], step: int) -> tuple[Layout, list[int]]:
        known = self._layouts.setdefault(optimizer, {})  # DeepSpeed gives one optimizer several sets of weights in turn
        if (key := tuple((id(each), each.shape) for each in weights)) not in known:
            self._survey = self._survey or models.Survey()
            known[key] = self._survey.layout_of(weights)
            journal().note("conditions", process_conditions() | self._survey.place)
            if frozen := self._survey.frozen_beside(weights):
                write_reading(step, "frozen", models.plain_layout(frozen), list(frozen.values()))
        return known[key]


@functools.cache
def _steps_of(pid: int) -> _Steps:
    return _Steps()


@untraced
def _before_step(optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not _is_outermost() or not (call := _steps_of(os.getpid()).begin(optimizer)):
        return None
    # A closure, which Lightning always gives, makes the gradients only inside the step.
    if callable(kwargs.get("closure")):
        return args, kwargs | {"closure": _then_reading_gradients(kwargs["closure"], call)}
    if len(args) > 1 and callable(args[1]):
        return (args[0], _then_reading_gradients(args[1], call), *args[2:]), kwargs
    _read_gradients(call)
    return None


@untraced
def _after_step(optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if _is_outermost():
        _steps_of(os.getpid()).finish()


def _then_reading_gradients(closure: Callable[..., Any], call: _Call) -> Callable[..., Any]:
    def run_and_read(*args: Any, **kwargs: Any) -> Any:
        loss = closure(*args, **kwargs)
        _read_gradients(call)
        return loss

    return run_and_read


@untraced
def _read_gradients(call: _Call) -> None:
    write_reading(call.step, "gradients", call.layout, [each.grad for each in call.weights])


def _is_outermost() -> bool:
    """Tell whether this is no step inside another, as of an optimizer that wraps others or calls its parent's."""
    file = sys.modules[torch.optim.Optimizer.__module__].__file__
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    depth = sum(code.co_name == "wrapper" and code.co_filename == file for code in codes)
    return depth <= 1 and bool(environment.read(environment.TRACE))


def _weights_of(optimizer: Any) -> list[Any]:
    """Return the tensors that an optimizer updates. A lazy one has no values before its module's first call."""
    weights = (each for group in getattr(optimizer, "param_groups", None) or () for each in group["params"])
    return [each for each in weights if not torch.nn.parameter.is_lazy(each)]
