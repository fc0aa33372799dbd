"""Find the settings in which runs differ, from each other or from the reference."""

import itertools
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from mlptools.runlog.same_value import are_different, is_same, usual
from mlptools.runlog.steps import amount
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.load.results import LoggedRun, Result
from mlptools.text import is_number

Settings = dict[str, Any]

_SIZES = ("number_of_nodes", "number_of_ranks", "accelerators_per_node")
_SHARES_OF_A_BATCH = ("gradient_accumulation_steps", "micro_batch_size", "local_batch_size", "d_batch_size")


class Setting(Struct):
    """A setting that differs, with each side's value; None where a side does not log it."""

    key: str
    values: list[Any]


class ReferenceDifference(Struct):
    """A setting that differs from that of the RCP's reference runs at the same batch size."""

    key: str
    value: Any
    reference: Any


def usual_settings(runs: Sequence[LoggedRun]) -> Settings:
    """Return each setting that most of the runs share. One that differs from run to run is a measurement."""
    settings = {}
    for key in dict.fromkeys(key for run in runs for key in run.log.settings):
        values = [run.log.settings[key] for run in runs if key in run.log.settings]
        commonest = usual(values)
        if 2 * sum(is_same(commonest, value) for value in values) > len(runs):
            settings[key] = commonest
    return settings


def differing_settings(sides: Sequence[Settings], accelerators: Sequence[int | None]) -> list[Setting]:
    """Return the settings in which some sides differ, without those that only follow from their systems' sizes."""
    of_size = _following_from(accelerators, sides)
    settings = (Setting(key, [side.get(key) for side in sides]) for key in sorted(set().union(*sides) - of_size))
    return [setting for setting in settings if are_different(setting.values)]


def _following_from(accelerators: Sequence[int | None], sides: Sequence[Settings]) -> set[str]:
    if None in accelerators or len(set(accelerators)) == 1:
        return set()
    shares = [
        (amount(side.get("global_batch_size")) or 1) / (size or 1)
        for side, size in zip(sides, accelerators, strict=True)
    ]
    return {*_SIZES, *(key for key in _SHARES_OF_A_BATCH if _moves_with([side.get(key) for side in sides], shares))}


def _moves_with(values: Sequence[Any], shares: Sequence[float]) -> bool:
    """Return whether a setting rises and falls only as each accelerator's share of the batch does."""
    known = [(value, share) for value, share in zip(values, shares, strict=True) if amount(value)]
    return all(a == b or (a - b) * (x - y) > 0 for (a, x), (b, y) in itertools.pairwise(sorted(known)))


def differences_from_reference(result: Result, settings: Settings) -> list[ReferenceDifference]:
    """Return the settings that differ from those of the reference's runs, where it has some at this batch size."""
    batch_size = settings.get("global_batch_size")
    reference = next((entry.hyperparameters for entry in result.rcps.entries if entry.batch_size == batch_size), {})
    per_sample = benchmark_named(result.benchmark).per_sample_in_rcps
    reference = {key: value * batch_size if key in per_sample else value for key, value in reference.items()}
    warmup_steps = settings.get("opt_learning_rate_warmup_steps")
    if is_number(warmup_steps) and is_number(batch_size):  # some references count the warm-up in samples
        settings = {"opt_learning_rate_warmup_samples": warmup_steps * batch_size} | settings
    return [
        ReferenceDifference(key, settings[key], value)
        for key, value in reference.items()
        if key in settings and key not in _SHARES_OF_A_BATCH and not is_same(settings[key], value)
    ]
