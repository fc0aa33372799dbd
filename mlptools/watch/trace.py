"""Under `mlptools reproduce`, write down the fingerprints of a rank's first weights, and of each batch and output."""

import functools
import os
import sys
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from mlptools import environment
from mlptools.distributed.conditions import conditions
from mlptools.distributed.ranks import current_group, known_world_size
from mlptools.errors import MlptoolsError, os_reason
from mlptools.untraced import untraced
from mlptools.watch.fingerprints import fingerprints
from mlptools.watch.trace_files import Entry, Part, append, has_ended, mark_ended

_WAIT_SECONDS = 20


class Tracer:
    """Writes this rank's entries, and ends the process once every rank has done `most_steps`."""

    def __init__(self, folder: Path, most_steps: int | None) -> None:
        self._folder, self._most_steps = folder, most_steps
        self._rank, self._ranks = current_group().rank, known_world_size()
        self._models: weakref.WeakSet[torch.nn.Module] = weakref.WeakSet()
        self._step = 0
        self._wait_seconds = _WAIT_SECONDS

    def follow(
        self, model: Any, loader: Any, per_rank: bool | None, problems: list[str], with_hooks: bool = True
    ) -> None:
        """Write the conditions, what `watch` has found, and the weights. The hooks make a step of each forward pass."""
        workers = {"workers": loader.num_workers} if isinstance(loader, torch.utils.data.DataLoader) else {}
        self._write("conditions", conditions(per_rank) | workers)
        self._write("problems", dict.fromkeys(problems))
        if model is None or model in self._models:
            return
        self._models.add(model)
        self._write("weights", fingerprints(dict(model.named_parameters()) | dict(model.named_buffers())))
        for part in (model if isinstance(model, torch.nn.ModuleList) else [model]) if with_hooks else ():
            part.register_forward_pre_hook(_before_forward, with_kwargs=True)
            part.register_forward_hook(_after_forward)

    def begin_step(self, batch: Any) -> None:
        """Write a step's batch, or end the process if the last step is behind it."""
        if self._step == self._most_steps:
            self._end()
        else:
            self._write("batch", fingerprints(_named(batch)))

    def end_step(self, output: Any) -> None:
        """Write a step's output."""
        if self._step != self._most_steps:
            self._write("output", fingerprints(_named(output)))
            self._step += 1

    def _write(self, part: Part, values: dict[str, Any]) -> None:
        try:
            append(self._folder, self._rank, Entry(self._step, part, values))
        except OSError as error:
            reason = f"rank {self._rank} cannot write to {self._folder}: {os_reason(error)}"
            raise MlptoolsError(f"{reason}; set TMPDIR to a folder that all ranks can reach") from None

    def _end(self) -> None:
        """Leave once all ranks are done. A barrier would hang a pipeline, whose later stages need this one to go on."""
        mark_ended(self._folder, self._rank)
        deadline, self._wait_seconds = time.monotonic() + self._wait_seconds, 0
        while not has_ended(self._folder, self._ranks):
            if time.monotonic() >= deadline:
                return
            time.sleep(0.02)
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        os._exit(0)  # past the script's handlers, which might save a checkpoint that the next try would resume


def tracer() -> Tracer | None:
    """Return this process's tracer, or None in an ordinary run."""
    folder = environment.read(environment.TRACE)
    return _tracer_for(folder, environment.read(environment.TRACE_STEPS)) if folder else None


@functools.cache
def _tracer_for(folder: str, steps: str) -> Tracer:
    return Tracer(Path(folder), int(steps) if steps else None)


# The hooks are plain functions, so that a script can still copy or pickle its model.
@untraced
def _before_forward(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if (active := tracer()) and _is_training(module):
        active.begin_step(_named(args) | kwargs)


@untraced
def _after_forward(module: torch.nn.Module, args: tuple[Any, ...], output: Any) -> None:
    if (active := tracer()) and _is_training(module):
        active.end_step(output)


def _is_training(module: torch.nn.Module) -> bool:
    return module.training and torch.is_grad_enabled() and not current_group().accelerator().is_capturing()


def _named(value: Any) -> dict[Any, Any]:
    """Return the parts of a batch or an output by their names, or else by their places."""
    if isinstance(value, Mapping):
        return dict(value)
    parts = value if isinstance(value, list | tuple) else [value]
    return _named(parts[0]) if len(parts) == 1 and isinstance(parts[0], Mapping) else dict(enumerate(parts))
