"""Find samplers that ignore the logged seed, and those that need `set_epoch`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy
import torch

from mlptools.distributed.generators import generators_preserved
from mlptools.watch.sampler_copy import SamplerCopy, layers, outer_sampler, shuffles
from mlptools.watch.shares import Share, share_of

_FEWEST_TO_TELL = 10  # of fewer samples, two shuffles may be equal by chance
_UNSEEDED = torch.Generator().initial_seed()
_USUAL_CONSTANTS = {0, 1, 42, 123, 1234, 1337, 12345, 123456, _UNSEEDED}
_SMALL, _DRAWN = 10_000, 2**20
_MODULI = (100, 1000, 10_000, *(2**bits for bits in range(8, 14)))


class Habits(msgspec.Struct, array_like=True):
    """What a rank has learnt about its sampler."""

    constant_seed: int | None = None
    needs_set_epoch: bool = False
    share: Share | None = None


def habits_of(loader: Any, seed: int, ranks: int, most_samples: int) -> Habits:
    """Examine a loader's sampler. Of an unknown class, or over `most_samples` samples, only attributes are read."""
    shuffling = [layer for layer in layers(outer_sampler(loader)) if shuffles(layer)]
    seeds = list(map(_seed_of, shuffling))
    habits = Habits(needs_set_epoch=any(map(_shuffles_by_epoch, shuffling)))
    if seeds and all(each is not None and _is_constant(each, seed, ranks) for each in seeds):
        habits.constant_seed = seeds[0]
    if len(loader.dataset) > most_samples:
        return habits
    try:
        with generators_preserved():
            sampler_copy = SamplerCopy(loader)
            first = sampler_copy.epoch()
            sampler_copy.set_next_epoch()
            second = sampler_copy.epoch()
        with generators_preserved():
            again = SamplerCopy(loader)
            _, second_unprompted = again.epoch(), again.epoch()
    except Exception:  # it is unknown, cannot be copied, or reads samples
        return habits
    descents = sum(one > other for one, other in itertools.pairwise(first))
    is_shuffled = bool(shuffling) and len(first) >= _FEWEST_TO_TELL and descents > 1  # padding makes one
    if len(first) >= _FEWEST_TO_TELL and not is_shuffled:
        habits.constant_seed = None
    habits.needs_set_epoch = bool(shuffling) and first == second_unprompted != second
    # A sampler that goes on from a checkpoint gives only the rest of its first epoch.
    habits.share = share_of(loader, max(first, second, key=len), sampler_copy.largest_batch)
    return habits


def seed_problems(everyones: Sequence[Habits], seed: int) -> Iterator[str]:
    """Describe how some rank's order does not follow the logged seed."""
    constant = next((each.constant_seed for each in everyones if each.constant_seed is not None), None)
    start = f"the sampler's order does not depend on the logged seed, {seed}"
    if constant == _UNSEEDED:
        yield f"{start}: its generator was never seeded; call manual_seed(run.seed) on it"
    elif constant is not None:
        yield f"{start}: it shuffles with seed {constant}; give it run.seed, as in DistributedSampler(seed=run.seed)"


def _shuffles_by_epoch(layer: Any) -> bool:
    """Tell whether a sampler's order seems to follow from its seed and epoch alone, as DistributedSampler's does."""
    has_numbers = all(isinstance(getattr(layer, name, None), int) for name in ("seed", "epoch"))
    return (
        has_numbers and hasattr(layer, "set_epoch") and not any(hasattr(layer, name) for name in ("generator", "rng"))
    )


def _seed_of(layer: Any) -> int | None:
    stated = [getattr(layer, "seed", None), getattr(layer, "initial_seed", None)]
    for each in getattr(layer, "__dict__", {}).values():
        if isinstance(each, torch.Generator):
            stated.append(each.initial_seed())
        elif isinstance(each, numpy.random.Generator):
            stated.append(getattr(getattr(each.bit_generator, "seed_seq", None), "entropy", None))
    return next((int(each) for each in stated if isinstance(each, int | numpy.integer)), None)


def _is_constant(own: int, logged: int, ranks: int) -> bool:
    """Tell whether a sampler's seed is plainly typed in. Any other may have been derived from the logged one."""
    if logged <= own <= logged + ranks:
        return False
    is_small = 0 <= own < _SMALL and logged >= _DRAWN and all(own != logged % modulus for modulus in _MODULI)
    return is_small or own in _USUAL_CONSTANTS
