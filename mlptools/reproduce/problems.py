"""Find what is wrong with a job even if it repeats."""

import collections
import itertools
from collections.abc import Iterator

from mlptools.reproduce.partings import with_shape
from mlptools.reproduce.trace_files import UNREAD, Layout
from mlptools.reproduce.traces import Entry, RankTrace, Traces
from mlptools.reproduce.tries import Try
from mlptools.text import likewise, show

_Copy = dict[tuple[int, int], Entry]  # one rank's readings of some weights, by step and turn within it


def of_training(traces: Traces) -> Iterator[str]:
    """Describe the first replicas that have drifted apart, and the first ranks and workers that repeat batches."""
    for found in (_drifts(traces), _ranks_with_same_batches(traces), _workers_with_same_batches(traces)):
        yield from itertools.islice(found, 1)


def of_logged_seeds(one: Try, other: Try) -> Iterator[str]:
    """Describe a logged seed that is the same in two tries, which were given different ones."""
    if (first := one.log.seed_record) and one.log.seeds == other.log.seeds:
        yield (
            f"the job logs seed {show(first.value)} in every try, though it was given {one.seed} and {other.seed}; "
            "log the seed that it uses"
        )


def _drifts(traces: Traces) -> Iterator[str]:
    firsts: dict[str, tuple[int, _Copy, list[int]]] = {}
    for rank, trace in traces.trained.items():
        for layout, copy in _copies(trace):
            for replicas in dict.fromkeys(filter(None, layout.replicas)):
                places = [place for place, each in enumerate(layout.replicas) if each == replicas]
                key = repr((replicas, [(layout.names[place], layout.shapes[place]) for place in places]))
                first_rank, first, first_places = firsts.setdefault(key, (rank, copy, places))
                if drift := _drift(first, first_places, copy, places):
                    step, apart = drift
                    when = f"at step {step}" if step >= 0 else "in the warm-up"
                    yield (
                        f"the replicas on ranks {first_rank} and {rank} began equal, and drift apart {when}, in "
                        f"{with_shape(layout, apart[0])}{likewise(len(apart) - 1, 'other')}; they must share every "
                        "gradient, so wrap the model in DDP, and call the wrapper and not the module inside it"
                    )


def _copies(trace: RankTrace) -> list[tuple[Layout, _Copy]]:
    """Return the readings of each optimizer's weights."""
    copies: dict[int, tuple[Layout, _Copy]] = {}
    turns: collections.Counter[tuple[int, int]] = collections.Counter()
    for step, entry in trace.entries("before", "after"):
        turns[id(entry.layout), step] += 1
        copies.setdefault(id(entry.layout), (entry.layout, {}))[1][step, turns[id(entry.layout), step]] = entry
    return list(copies.values())


def _drift(first: _Copy, first_places: list[int], second: _Copy, places: list[int]) -> tuple[int, list[int]] | None:
    """Return the step from which two copies differ, and where, unless they begin apart or meet again."""
    drift = None
    for number, when in enumerate(each for each in first if each in second):
        apart = []
        if first[when].joined != second[when].joined:
            ones, others = first[when].fingerprints, second[when].fingerprints
            apart = [own for place, own in zip(first_places, places, strict=True) if ones[place] != others[own]]
        if (apart and number == 0) or (drift and not apart):
            return None  # they are shards, stages or experts, or the job averages them now and then
        drift = drift or ((when[0], apart) if apart else None)
    return drift


def _ranks_with_same_batches(traces: Traces) -> Iterator[str]:
    firsts: dict[tuple[int, str], int] = {}  # the lowest rank that has had a batch in a certain turn
    for rank, trace in traces.ranks.items():
        if trace.conditions.get("replica") is None:
            continue
        batches = _batches(trace)
        shared = collections.Counter(firsts.setdefault(each, rank) for each in enumerate(batches))
        for other, number in shared.items():
            if 2 * number > len(batches) and _are_two_replicas(trace, traces.ranks[other]):
                yield (
                    f"ranks {other} and {rank} train on the same batches ({number} of {len(batches)}); give each rank "
                    "its own part of the data, as DistributedSampler does, or by the rank in an IterableDataset"
                )


def _are_two_replicas(one: RankTrace, other: RankTrace) -> bool:
    """Tell whether two ranks share no model. Where no framework shows it, only equal first weights do."""
    if one.conditions["replica"] == other.conditions["replica"]:
        return False
    ones, others = ([entry.joined for step, entry in each.entries("before") if step == 0] for each in (one, other))
    return bool(one.conditions["is_data_parallel"]) or (bool(ones) and ones == others)


def _workers_with_same_batches(traces: Traces) -> Iterator[str]:
    """A loader takes its workers' batches in turns, so each then comes as often in a row as there are workers."""
    for rank, trace in traces.ranks.items():
        rows = [len(list(row)) for _, row in itertools.groupby(_batches(trace))][:-1]  # the last may be cut short
        for workers in () if trace.conditions.get("reuses_batches") else trace.conditions.get("loaders_workers", ()):
            if workers > 1 and 2 * rows.count(workers) > len(rows):
                yield (
                    f"the {workers} workers of rank {rank} give the same batches, so each is trained on {workers} "
                    "times; share out an IterableDataset by torch.utils.data.get_worker_info()"
                )


def _batches(trace: RankTrace) -> list[str]:
    """Return the fingerprints of the batches that could be read whole."""
    return [entry.joined for _, entry in trace.entries("batch") if UNREAD not in entry.joined]
