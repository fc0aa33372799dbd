"""Learn the order that a loader's sampler will give, from a copy that reads no sample and disturbs no generator."""

import copy
import itertools
import operator
import re
from collections.abc import Iterator, Sized
from typing import Any

import numpy
import torch
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, RandomSampler

from mlptools.distributed.generators import generator_states, generators_preserved
from mlptools.watch.fingerprints import fingerprints

_KNOWN_PACKAGES = (
    "torch",
    "torchdata",
    "accelerate",
    "transformers",
    "lightning",
    "lightning_fabric",
    "pytorch_lightning",
)


class _Unreadable:
    """Stands in for a data set, so that a sampler that would read it fails instead."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size


def has_sampler(loader: Any) -> bool:
    """Tell whether a loader is torch's, and takes the indices of its samples from a sampler."""
    is_torchs = isinstance(loader, DataLoader)
    return is_torchs and isinstance(loader.dataset, Sized) and not isinstance(loader.dataset, IterableDataset)


def outer_sampler(loader: Any) -> Any:
    """Return the sampler that decides which samples this rank gets. A plain BatchSampler only groups them."""
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    is_plain = type(sampler).__name__ == "BatchSampler" and isinstance(sampler, BatchSampler)  # torchdata's too
    return sampler.sampler if is_plain else sampler


def layers(sampler: Any) -> list[Any]:
    """Return a sampler and those that it wraps, from the outside in."""
    lightnings = getattr(getattr(sampler, "dataset", None), "_sampler", None)
    wrapped = (getattr(sampler, "batch_sampler", None), getattr(sampler, "sampler", None), lightnings)
    inner = next((each for each in wrapped if each is not None), None)
    return [sampler] if inner is None else [sampler, *layers(inner)]


def shuffles(layer: Any) -> bool:
    """Tell whether a sampler says of itself that it shuffles."""
    if isinstance(flag := getattr(layer, "shuffle", None), bool):
        return flag
    is_named_so = re.search("(?i)random|shuffl", type(layer).__name__)
    return bool(is_named_so) or any(hasattr(layer, name) for name in ("seed", "generator", "rng"))


class SamplerCopy:
    """A copy of a loader's sampler. Use it only where the global generators are preserved."""

    def __init__(self, loader: Any) -> None:
        sampler = outer_sampler(loader)
        if not all(map(_is_known, layers(sampler))):
            raise ValueError("the code of an unknown sampler could draw from training's generators, or wait for ranks")
        held = [getattr(layer, name, None) for layer in layers(sampler) for name in ("dataset", "data_source")]
        data_sets = [each for each in (loader.dataset, *held) if isinstance(each, Sized)]
        # deepcopy takes what it finds here for copies that it has made already.
        replaced: dict[int, Any] = {
            id(each): _Unreadable(len(each)) for each in data_sets if not hasattr(each, "_sampler")
        }
        if (shared := getattr(loader, "synchronized_generator", None)) is not None and loader.rng_types:
            replaced[id(shared)] = torch.Generator()  # Accelerate gives all ranks rank 0's at each epoch
        self._sampler, self._size = copy.deepcopy(sampler, replaced), len(loader.dataset)
        self.largest_batch = 0  # stays 0 for a sampler of single indices

    def indices(self) -> Iterator[int]:
        """Yield one epoch's indices."""
        for item in self._sampler:
            if isinstance(item, Sized):
                self.largest_batch = max(self.largest_batch, len(item))
                yield from map(operator.index, item)  # type: ignore[call-overload]
            else:
                yield operator.index(item)

    def epoch(self) -> list[int]:
        """Return one epoch's indices. Raise ValueError for a sampler that goes round the data again and again."""
        most = 2 * self._size + 2**16
        if len(order := list(itertools.islice(self.indices(), most))) == most:
            raise ValueError("the sampler has no end")
        return order

    def set_next_epoch(self) -> None:
        """Tell the sampler that the next epoch begins, as a training loop should."""
        for layer in layers(self._sampler):
            if hasattr(layer, "set_epoch"):
                layer.set_epoch(getattr(layer, "epoch", 0) + 1)
            elif isinstance(getattr(layer, "epoch", None), int):
                layer.epoch += 1


def _is_known(sampler: Any) -> bool:
    kind = type(sampler)
    return kind in (list, tuple, range, numpy.ndarray) or kind.__module__.partition(".")[0] in _KNOWN_PACKAGES


def draws_from_global_generators(loader: Any) -> bool:
    """Tell whether a loader's sampler takes its order from the generators that `seed_everything` seeds."""
    with generators_preserved():
        before = fingerprints(generator_states())
        next(SamplerCopy(loader).indices(), None)
        return fingerprints(generator_states()) != before


def needs_shared_generators(loader: Any) -> bool:
    """Tell whether the ranks might no longer share out a loader's samples if each had generators of its own."""
    if not has_sampler(loader):
        return True
    if isinstance(outer_sampler(loader), RandomSampler | torch.utils.data.WeightedRandomSampler):
        return False  # nothing shares them out, so only own generators make the ranks' samples differ
    try:
        return draws_from_global_generators(loader)
    except Exception:
        return True
