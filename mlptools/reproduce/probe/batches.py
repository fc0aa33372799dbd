"""Read the batches and outputs of a model that `watch` or a callback has shown to the probe."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader

from mlptools.distributed.conditions import process_conditions
from mlptools.distributed.ranks import current_group
from mlptools.parallelism import live_objects
from mlptools.reproduce.probe.journal import journal
from mlptools.reproduce.probe.models import plain_layout
from mlptools.reproduce.probe.readings import write_reading
from mlptools.reproduce.trace_files import Part
from mlptools.untraced import is_being_traced, untraced


def follow(model: Any, loader: Any, warnings: Sequence[str]) -> None:
    """Note what `watch` has warned of, and the loader's workers. Read each pass of the model, if one is given."""
    workers = {"workers": loader.num_workers} if isinstance(loader, DataLoader) else {}
    journal().note("conditions", process_conditions() | workers)
    for warning in warnings:
        journal().note("warning", warning)
    stages = model if isinstance(model, list | tuple | torch.nn.ModuleList) else [model]
    for stage in stages if model is not None else ():
        if _before_forward not in stage._forward_pre_hooks.values():
            stage.register_forward_pre_hook(_before_forward, with_kwargs=True)
            stage.register_forward_hook(_after_forward)


class Passes:
    """Follows the passes through the model. An output belongs to its batch's step, which may have ended by then."""

    def __init__(self) -> None:
        self._step: int | None = None
        self._last_tensors: list[torch.Tensor] = []  # to tell a second pass over a batch from an equal batch

    @untraced
    def begin(self, batch: Any) -> None:
        """Read a batch that is about to be trained on."""
        if self._step is None:
            workers = {each.num_workers for each in live_objects(DataLoader)}
            journal().note("conditions", {"loaders_workers": sorted(workers)})
        self._step, named = journal().steps, _named(batch)
        given = (each for each in named.values() if isinstance(each, torch.Tensor))
        tensors = [each if each._base is None else each._base for each in given]
        if tensors and list(map(id, tensors)) == list(map(id, self._last_tensors)):
            journal().note("conditions", {"reuses_batches": True})
        self._last_tensors = tensors
        self._read("batch", named)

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
    is_seen = not (current_group().accelerator().is_capturing() or journal().is_warming_up())
    return is_seen and torch.is_grad_enabled()


def _named(value: Any) -> dict[Any, Any]:
    """Return the parts of a batch or an output by their names, or else by their places."""
    if isinstance(value, Mapping):
        return dict(value)
    parts = value if isinstance(value, list | tuple) else [value]
    return _named(parts[0]) if len(parts) == 1 and isinstance(parts[0], Mapping) else dict(enumerate(parts))
