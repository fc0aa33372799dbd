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
from mlptools.reproduce.probe import batches, models
from mlptools.reproduce.probe.journal import journal
from mlptools.reproduce.probe.readings import write_reading
from mlptools.reproduce.trace_files import Layout
from mlptools.untraced import untraced


def follow() -> None:
    """Hook into every optimizer of this process."""
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)
    models.notice_exchanges()
    batches.passes.count_fetches()
    journal().note("torch")


class _Call(NamedTuple):
    """One call of an optimizer's `step`."""

    step: int
    layout: Layout
    weights: list[Any]


class _Steps:
    """Follows the calls of `step`. Optimizers of different weights share a step, until one is updated again."""

    def __init__(self) -> None:
        self._calls: list[_Call | None] = []  # that are under way, from the outermost in; None for one that is not read
        self._updated: dict[int, Any] = {}  # in the latest step; the tensors are held so that their ids stay theirs
        self._layouts: weakref.WeakKeyDictionary[Any, dict[Any, tuple[Layout, list[int]]]] = weakref.WeakKeyDictionary()
        self._survey: models.Survey | None = None  # made at most once in a step, as it takes a look at the heap

    def begin(self, optimizer: Any, depth: int) -> _Call | None:
        """Read the weights of a call that lies inside `depth` others, unless those have them all."""
        del self._calls[depth:]  # which an exception has ended
        outer, weights = list(filter(None, self._calls)), _weights_of(optimizer)
        known = {id(each) for call in outer for each in call.weights}
        self._calls.append(None)
        if all(id(each) in known for each in weights):
            return None
        if any(of_kind(kind).is_capturing() for kind in {each.device.type for each in weights}):
            journal().note("captured")
            return None
        step = outer[0].step if outer else self._step_of(optimizer, weights)
        layout, order = self._layout_of(optimizer, weights, step)
        self._calls[-1] = call = _Call(step, layout, [weights[index] for index in order])
        write_reading(step, "before", layout, call.weights)
        return call

    def finish(self, depth: int) -> None:
        """Read the weights of the call that has just ended."""
        del self._calls[depth + 1 :]
        if len(self._calls) > depth and (call := self._calls.pop()):
            write_reading(call.step, "after", call.layout, call.weights)
            if not any(self._calls):
                self._updated |= {id(each): each for each in call.weights}
                journal().steps = call.step + 1

    def _step_of(self, optimizer: Any, weights: list[Any]) -> int:
        """Return the step that a call belongs to. The process ends here if that would be one too many."""
        own = journal()
        follows_other_model = optimizer not in self._layouts and own.has_just_warmed_up()
        if self._updated and not follows_other_model and not any(id(each) in self._updated for each in weights):
            return own.steps - 1
        self._updated, self._survey = {}, None
        own.end_if_done(known_world_size())
        return own.steps

    def _layout_of(self, optimizer: Any, weights: list[Any], step: int) -> tuple[Layout, list[int]]:
        known = self._layouts.setdefault(optimizer, {})  # DeepSpeed gives one optimizer several sets of weights in turn
        if (key := tuple((id(each), each.shape) for each in weights)) not in known:
            self._survey = self._survey or models.Survey()
            known[key] = self._survey.layout_of(weights)
            journal().note("conditions", process_conditions() | self._survey.place)
            journal().note_training()
            if frozen := self._survey.frozen_beside(weights):
                write_reading(step, "frozen", models.plain_layout(frozen), list(frozen.values()))
        return known[key]


@functools.cache
def _steps_of(pid: int) -> _Steps:
    return _Steps()


@untraced
def _before_step(optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not (environment.read(environment.TRACE) and (call := _steps_of(os.getpid()).begin(optimizer, _depth()))):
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
    _steps_of(os.getpid()).finish(_depth())


def _then_reading_gradients(closure: Callable[..., Any], call: _Call) -> Callable[..., Any]:
    def run_and_read(*args: Any, **kwargs: Any) -> Any:
        loss = closure(*args, **kwargs)
        _read_gradients(call)
        return loss

    return run_and_read


@untraced
def _read_gradients(call: _Call) -> None:
    write_reading(call.step, "gradients", call.layout, [each.grad for each in call.weights])


def _depth() -> int:
    """Return how many calls of `step` enclose this one, as when an optimizer wraps others or a closure steps."""
    file = sys.modules[torch.optim.Optimizer.__module__].__file__
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    return max(0, sum(code.co_name == "wrapper" and code.co_filename == file for code in codes) - 1)


def _weights_of(optimizer: Any) -> list[Any]:
    """Return the tensors that an optimizer updates. A lazy one has no values before its module's first call."""
    weights = (each for group in getattr(optimizer, "param_groups", None) or () for each in group["params"])
    return [each for each in weights if not torch.nn.parameter.is_lazy(each)]
