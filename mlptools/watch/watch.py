"""The checks of `run.watch`: will the ranks train one model, on all the data, in an order that the seed decides?"""

import contextlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import torch

from mlptools import messages
from mlptools.distributed.collectives import first_and_least
from mlptools.distributed.ranks import current_group
from mlptools.errors import DoomedRunError, MlptoolsError
from mlptools.parallelism import may_share_samples
from mlptools.watch import samplers, shares, twins, weights
from mlptools.watch.sampler_copy import has_sampler, layers, outer_sampler

_SUMMARY_BYTES = 1024
_MOST_SAMPLES = 4_000_000
_MOST_SAMPLES_ON_THE_CLOCK = 20_000


class _Summary(msgspec.Struct, array_like=True):
    """All that one rank tells the others."""

    weights: dict[str, Any]
    habits: samplers.Habits
    may_share_samples: bool
    parts: list[twins.Part] = []


class Watch:
    """Examines a run's model and loader. It warns on rank 0, or if strict raises DoomedRunError on every rank.

    `seed` returns the run's seed, which a checkpoint may change.
    """

    def __init__(self, is_strict: bool, seed: Callable[[], int]) -> None:
        self._is_strict, self._seed = is_strict, seed
        # For each sampler whose order changes only with set_epoch, the number that it had when an epoch last ended.
        self._last_epochs: weakref.WeakKeyDictionary[Any, int | None] = weakref.WeakKeyDictionary()
        self._may_share_samples: bool | None = None  # kept, since to find out may take a garbage collection

    def look(self, model: Any, loader: Any, is_on_clock: bool) -> list[str]:
        """Examine either or both, and return what it has warned of. Every rank must make the call."""
        model, seed = _as_module(model), self._seed()
        group, own = current_group(), _Summary({}, samplers.Habits(), True)
        replicated: weights.Sets = {}
        # Whatever fails on one rank leaves it with nothing to say, as the others are waiting.
        if model is not None and group.size > 1:
            with contextlib.suppress(Exception):
                replicated = weights.replicated_weights(model)
                own.weights = weights.summary(replicated)
                own.parts = twins.parts_of(model)
        with contextlib.suppress(Exception):
            own.habits = self._habits_of(loader, _MOST_SAMPLES_ON_THE_CLOCK if is_on_clock else _MOST_SAMPLES)
            if group.size > 1 and (model is not None or self._may_share_samples is None):
                self._may_share_samples = may_share_samples(model)
            own.may_share_samples = bool(self._may_share_samples)
        with group.waiting_in("run.watch()"):
            gathered = group.gather(msgspec.to_builtins(own), size=_SUMMARY_BYTES)
            everyones = msgspec.convert(gathered, list[_Summary])
            problems = list(weights.split_weights([each.weights for each in everyones], replicated))
        problems += twins.twin_problems([each.parts for each in everyones])
        parts = [each.habits.share for each in everyones if each.habits.share]
        if len(parts) == len(everyones) > 1:
            are_stages = len({tuple(each.weights) for each in everyones}) > 1
            may_share = are_stages or any(each.may_share_samples for each in everyones)
            problems += shares.coverage_problems(parts, may_share)
        problems += samplers.seed_problems([each.habits for each in everyones], seed)
        self._report(problems, is_on_clock)
        return problems

    def look_at_seed(self, loader: Any) -> None:
        """Check only the seed of a loader that comes once the clock runs. Every rank must make the call."""
        habits = samplers.Habits()
        with contextlib.suppress(Exception):  # as in `look`
            habits = self._habits_of(loader, most_samples=0)
        with current_group().waiting_in("run.watch()"):
            habits.constant_seed = first_and_least(habits.constant_seed)[1]
        self._report(list(samplers.seed_problems([habits], self._seed())), is_on_clock=True)

    def end_epoch(self) -> None:
        """Report a sampler that has just gone through the same order as in the epoch before."""
        if any(sampler.epoch == last for sampler, last in self._last_epochs.items()):
            self._last_epochs.clear()
            self._report(["the sampler has repeated the last epoch's order; call sampler.set_epoch(epoch)"], True)
        self._last_epochs.update({sampler: sampler.epoch for sampler in self._last_epochs})

    def _habits_of(self, loader: Any, most_samples: int) -> samplers.Habits:
        """Examine a loader's sampler, and follow its epochs if its order changes only with `set_epoch`."""
        if not has_sampler(loader):
            return samplers.Habits()
        habits = samplers.habits_of(loader, self._seed(), current_group().size, most_samples)
        if habits.needs_set_epoch:
            counting = [each for each in layers(outer_sampler(loader)) if isinstance(getattr(each, "epoch", None), int)]
            self._last_epochs.update(dict.fromkeys(counting[-1:]))
        return habits

    def _report(self, problems: Sequence[str], is_on_clock: bool) -> None:
        if problems and self._is_strict:
            raise DoomedRunError(f"stopped{'' if is_on_clock else ' before run_start'}: {'; also, '.join(problems)}")
        for problem in problems if current_group().rank == 0 else ():
            messages.warn(problem)


def _as_module(model: Any) -> torch.nn.Module | None:
    """Return a model, or a rank's list of pipeline stages, as one module. Raise MlptoolsError for anything else."""
    if isinstance(model, list | tuple) and all(isinstance(each, torch.nn.Module) for each in model):
        return torch.nn.ModuleList(model)
    if model is not None and not isinstance(model, torch.nn.Module):
        raise MlptoolsError(f"watch() got a {type(model).__name__} as its model, expected a torch.nn.Module")
    return model
