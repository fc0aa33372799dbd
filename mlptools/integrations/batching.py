"""Settle how a step's samples are divided, from what a trainer shows and what the script has declared."""

from collections.abc import Mapping, Sized
from fractions import Fraction
from typing import Any, NamedTuple

from torch.utils.data import IterableDataset

from mlptools.distributed.ranks import warn_on_rank_0
from mlptools.errors import MlptoolsError
from mlptools.text import is_size

KEYS = ("global_batch_size", "micro_batch_size", "gradient_accumulation_steps")


class Seen(NamedTuple):
    """What a trainer shows of its batches. A call is one call of its training step, on one rank."""

    per_call: int | None
    is_exact: bool  # the loader has told it, and each call gets one of its batches
    calls_per_step: int | None  # None where the module steps its optimizer itself
    replicas: int  # the ranks that get different data
    are_replicas_known: bool


class Batching(NamedTuple):
    """The sizes that are logged. Those under the keys in `certain` were read from what really uses them."""

    global_batch: int = 0
    micro_batch: int = 0
    accumulation: int = 1
    calls_per_step: int = 1
    certain: tuple[str, ...] = ()
    samples_per_call: Fraction = Fraction()  # of all ranks, with full batches

    def settings(self) -> dict[str, Any]:
        return dict(zip(KEYS, self, strict=False))


def settle(seen: Seen, declared: Mapping[str, Any]) -> Batching:
    """Return the sizes in use where the trainer shows them for certain, else the declared ones, else the likeliest."""
    sizes = {key: int(declared[key]) for key in KEYS if is_size(declared.get(key))}
    may_be_split = _may_be_split(seen, sizes)
    certain = _certain_sizes(seen, may_be_split)
    whole, micro, accumulation = _completed(sizes | certain, seen)
    calls = seen.calls_per_step or (1 if may_be_split else accumulation)
    if seen.per_call and seen.is_exact and seen.are_replicas_known:
        per_call = Fraction(seen.per_call * seen.replicas)
    else:
        per_call = Fraction(whole, calls)
    if per_call * calls != whole:
        warn_on_rank_0(
            f"global_batch_size is declared as {whole}, and is logged, but the loader's batches and "
            f"gradient_accumulation_steps make {per_call * calls}; one of the two is wrong"
        )
    return Batching(whole, micro, accumulation, calls, tuple(certain), per_call)


def _may_be_split(seen: Seen, declared: Mapping[str, int]) -> bool:
    """Return whether the declared sizes say that a call divides its batch into micro batches itself."""
    micro, accumulation = declared.get("micro_batch_size", 0), declared.get("gradient_accumulation_steps", 0)
    return accumulation > 1 and micro > 0 and micro * accumulation == seen.per_call and seen.calls_per_step in (1, None)


def _certain_sizes(seen: Seen, may_be_split: bool) -> dict[str, int]:
    """Return the sizes that the trainer really uses, as far as it shows them."""
    size, calls = seen.per_call, seen.calls_per_step
    sizes: dict[str, int] = {}
    if seen.is_exact and size:
        if not may_be_split:
            sizes["micro_batch_size"] = size
            if calls:
                sizes["gradient_accumulation_steps"] = calls
        if calls and seen.are_replicas_known:
            sizes["global_batch_size"] = size * calls * seen.replicas
    return sizes


def _completed(known: Mapping[str, int], seen: Seen) -> tuple[int, int, int]:
    """Return the sizes in the order of `KEYS`, with the likeliest for those that are not known."""
    whole, micro, accumulation = (known.get(key, 0) for key in KEYS)
    micro = micro or seen.per_call or whole // ((accumulation or seen.calls_per_step or 1) * seen.replicas)
    if not micro:
        raise MlptoolsError(
            "neither the training loader nor its batches tell their size; "
            "give global_batch_size and micro_batch_size among the callback's hyperparameters"
        )
    accumulation = accumulation or whole // (micro * seen.replicas) or seen.calls_per_step or 1
    return whole or micro * accumulation * seen.replicas, micro, accumulation


def loader_batch_size(loader: Any) -> int | None:
    """Return the size of a DataLoader's full batches, or None if it leaves the batching to its data set."""
    size: int | None = getattr(getattr(loader, "batch_sampler", None), "batch_size", None)
    return size


def dataset_size(loader: Any) -> int | None:
    """Return the number of samples in a DataLoader's data set, or None for a stream or a set of ready batches."""
    dataset = getattr(loader, "dataset", None)
    if isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset) and loader_batch_size(loader):
        return len(dataset)
    return None
