"""Read the batches and outputs of a model that `watch` or a callback has shown to the probe."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader

from mlptools import environment
from mlptools.distributed.conditions import process_conditions
from mlptools.distributed.ranks import current_group
from mlptools.reproduce.probe.journal import journal
from mlptools.reproduce.probe.models import plain_layout
from mlptools.reproduce.probe.readings import write_reading
from mlptools.reproduce.trace_files import Part
from mlptools.untraced import is_being_traced, untraced

_hooks: list[Any] = []


def follow(model: Any, loader: Any, warnings: Sequence[str]) -> None:
    """Note what `watch` has warned of, and the loader's workers. Read each pass of the model, if one is given."""
    workers = {"workers": loader.num_workers} if isinstance(loader, DataLoader) else {}
    journal().note("conditions", process_conditions() | workers)
    for warning in warnings:
        journal().note("warning", warning)
    stages = model if isinstance(model, list | tuple | torch.nn.ModuleList) else [model]
    for stage in stages if model is not None else ():
        if not isinstance(stage, torch.jit.ScriptModule) and _before_forward not in stage._forward_pre_hooks.values():
            _hooks.append(stage.register_forward_pre_hook(_before_forward, with_kwargs=True))
            _hooks.append(stage.register_forward_hook(_after_forward))
            _unhook_for_torchscript()


@functools.cache
def _unhook_for_torchscript() -> None:
    """Take the hooks off before TorchScript converts a model, as it would try to convert them too."""

    def unhooking(convert: Callable[..., Any]) -> Callable[..., Any]:
        def call(converted: Any, *args: Any, **kwargs: Any) -> Any:
            while _hooks and isinstance(converted, torch.nn.Module):
                _hooks.pop().remove()
            return convert(converted, *args, **kwargs)

        return call

    vars(torch.jit).update(script=unhooking(torch.jit.script), trace=unhooking(torch.jit.trace))


class Passes:
    """Follows the passes through the model. An output belongs to its batch's step, which may have ended by then."""

    def __init__(self) -> None:
        self._step: int | None = None
        self._workers = 0  # of the loader that has last given a batch
        self._unused_batches = 0

    def count_fetches(self) -> None:
        """Count the batches that loaders give, which tells a second pass over a batch from an equal batch."""
        iterator: Any = torch.utils.data.dataloader._BaseDataLoaderIter
        fetch = iterator.__next__

        def fetch_and_count(own: Any) -> Any:
            batch = fetch(own)
            self._workers, self._unused_batches = own._num_workers, self._unused_batches + 1
            return batch

        iterator.__next__ = fetch_and_count

    @untraced
    def begin(self, batch: Any) -> None:
        """Read a batch that is about to be trained on."""
        self._step, self._unused_batches = journal().steps, self._unused_batches - 1
        fact = {"reuses_batches": True} if self._unused_batches < 0 else {"fetching_workers": self._workers}
        journal().note("conditions", fact)
        self._read("batch", _named(batch))

    @untraced
    def end(self, output: Any) -> None:
        """Read the latest batch's output."""
        self._read("output", _named(output))

    def _read(self, part: Part, named: dict[Any, Any]) -> None:
        if self._step is not None and (given := {name: each for name, each in named.items() if each is not None}):
            write_reading(self._step, part, plain_layout(given), list(given.values()))


passes = Passes()


# The hooks are plain functions, so that a script can still copy or pickle its model. Inside a compiled graph
# they do nothing, since to break the graph there could change the numbers.
def _before_forward(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if not is_being_traced() and _is_training():
        passes.begin(_named(args) | kwargs)


def _after_forward(module: torch.nn.Module, args: tuple[Any, ...], output: Any) -> None:
    if not is_being_traced() and _is_training():
        passes.end(output)


@untraced
def _is_training() -> bool:
    if not environment.read(environment.TRACE):  # a model that a try has pickled keeps its hooks
        return False
    is_seen = not (current_group().accelerator().is_capturing() or journal().is_warming_up())
    return is_seen and torch.is_grad_enabled()


def _named(value: Any) -> dict[Any, Any]:
    """Return the parts of a batch or an output by their names, or else by their places."""
    if isinstance(value, Mapping):
        return dict(value)
    parts = value if isinstance(value, list | tuple) else [value]
    return _named(parts[0]) if len(parts) == 1 and isinstance(parts[0], Mapping) else dict(enumerate(parts))
