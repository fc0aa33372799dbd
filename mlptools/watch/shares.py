"""Find ranks whose parts of an epoch overlap, or leave samples out."""

import functools
import itertools
import operator
import os
import random
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy
import torch
from torch.utils import data

from mlptools.watch.fingerprints import digest, fingerprints
from mlptools.watch.sampler_copy import layers, outer_sampler

_PROBES = 1024


class Share(msgspec.Struct, array_like=True):
    """The part of one epoch that a rank gets."""

    size: int  # of the data set
    samples: int
    batch: int
    is_batched: bool  # the sampler gives whole batches, and may pad with them
    probes: str  # one bit for each of some indices, the same on all ranks, in hexadecimal
    order: str
    data_mark: str
    split: str  # which part of a larger data set it is, if it is a Subset
    is_whole: bool  # the ranks together are meant to cover the data set


def share_of(loader: Any, order: list[int], largest_batch: int) -> Share | None:
    """Return this rank's share, or None if its order does not tell what it trains on."""
    size, held, stack = len(loader.dataset), set(order), layers(outer_sampler(loader))
    batch = largest_batch or getattr(loader.batch_sampler, "batch_size", None) or 1
    is_redistributed = hasattr(loader, "slice_fn") or "torch" in (
        getattr(loader, "rng_types", None) or ()
    )  # Accelerate
    has_replacement = len(order) - len(held) > batch or any(getattr(each, "replacement", False) for each in stack)
    if is_redistributed or has_replacement or not held or not 0 <= min(held) <= max(held) < size:
        return None
    probes = random.Random(0).sample(range(size), min(size, _PROBES))
    bits = functools.reduce(operator.or_, (1 << place for place, index in enumerate(probes) if index in held), 0)
    is_whole = not any(map(_takes_a_part, stack))
    split = digest(_glance(loader.dataset.indices) if isinstance(loader.dataset, data.Subset) else None)
    mark = digest(fingerprints({"": _glance(loader.dataset)}))
    return Share(size, len(order), batch, bool(largest_batch), f"{bits:x}", digest(order), mark, split, is_whole)


def coverage_problems(shares: Sequence[Share], may_share: bool) -> Iterator[str]:
    """Describe how the ranks' shares overlap or fall short. With `may_share`, ranks with one order count as one."""
    if len({each.size for each in shares}) != 1:
        return  # the ranks have data sets of their own
    size, batch = shares[0].size, max(each.batch for each in shares)
    is_divided = any(each.is_whole and each.samples <= size - batch for each in shares)
    if len({each.data_mark for each in shares}) > 1 and not is_divided:
        return  # likewise, and no sampler divides one among them
    if len({each.split for each in shares}) > 1:
        yield "the ranks share out different splits of the data; give random_split a generator seeded with run.seed"
        return
    padding = len(shares) * batch
    if not any(each.is_batched for each in shares):
        padding = min(padding, max(len(shares), size // 2))
    if may_share:
        shares = list({each.order: each for each in shares}.values())
    if faults := _overlap_and_gaps(shares, size, padding):
        yield (
            f"the ranks' samplers {' and '.join(faults)} of the {size} samples; all ranks must shuffle alike and "
            "each take its own part, as with DistributedSampler(seed=run.seed), or else pass per_rank=False"
        )


def _overlap_and_gaps(shares: Sequence[Share], size: int, padding: int) -> list[str]:
    """Say how many samples come twice, and how many never, beyond the `padding` that evens out the ranks."""
    once = twice = 0
    for probes in (int(each.probes, 16) for each in shares):
        once, twice = once | probes, twice | once & probes
    probed, surplus = min(size, _PROBES), sum(each.samples for each in shares) - size
    tolerance = min(padding, 16 + 4 * padding * probed / size)  # padding can hit a few more probes by chance
    faults = []
    if twice.bit_count() >= tolerance or surplus >= padding:
        faults.append(f"overlap in {_portion(twice.bit_count() / probed, surplus / size)}")
    missing = probed - once.bit_count()
    if all(each.is_whole for each in shares) and (missing >= tolerance or -surplus >= padding):
        faults.append(f"leave out {_portion(missing / probed, -surplus / size)}")
    return faults


def _portion(probed: float, counted: float) -> str:
    return f"about {100 * min(1, max(probed, counted)):.3g}%"


def _takes_a_part(layer: Any) -> bool:
    """Tell whether a sampler leaves samples out by design."""
    if isinstance(layer, data.RandomSampler):
        return layer.num_samples < len(layer.data_source)
    is_resumed = bool(getattr(layer, "consumed_samples", 0))  # Megatron's
    return is_resumed or isinstance(layer, data.SubsetRandomSampler | data.WeightedRandomSampler)


def _glance(value: Any, depth: int = 0) -> Any:
    """Return enough of a data set's attributes to tell two apart. It loads nothing, and asks it for no sample."""
    if depth > 4 or callable(value):
        return None
    if isinstance(value, numpy.memmap):
        return str(value.filename), value.offset
    if type(value) in (torch.Tensor, numpy.ndarray):
        return [value[:4], value[-4:]] if value.ndim else value
    if type(value) in (bytes, bytearray):
        return bytes(value[:64] + value[-64:])
    if type(value) in (list, tuple, range):
        return [_glance(each, depth + 1) for each in (*value[:4], *value[-4:])]
    if isinstance(value, int | float | str | os.PathLike):
        return str(value)
    named = value if type(value) is dict else getattr(value, "__dict__", {})
    return [_glance(each, depth + 1) for each in itertools.islice(named.values(), 64)]
