"""Find what is wrong with a job even if it repeats."""

import collections
import itertools
from collections.abc import Iterator

from mlptools.reproduce.partings import with_shape
from mlptools.reproduce.trace_files import UNREAD
from mlptools.reproduce.traces import Entry, RankTrace, Traces, split
from mlptools.reproduce.tries import Try
from mlptools.text import likewise, show

_Copy = list[tuple[int, str]]  # the steps and the joined fingerprints of one rank's readings of some weights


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
    firsts: dict[str, tuple[int, _Copy]] = {}
    for rank, trace in traces.trained.items():
        for key, (names, copy) in _copies(trace).items():
            first_rank, first = firsts.setdefault(key, (rank, copy))
            if drift := _drift(first, copy):
                when, places = drift
                yield (
                    f"the replicas on ranks {first_rank} and {rank} began equal, and drift apart {when}, in "
                    f"{names[places[0]]}{likewise(len(places) - 1, 'other')}; they must share every gradient, so wrap "
                    "the model in DDP, and call the wrapper and not the module inside it"
                )


def _copies(trace: RankTrace) -> dict[str, tuple[list[str], _Copy]]:
    """Return the names and readings of each set of weights, under a key that its replicas share."""
    by_layout: dict[int, list[tuple[int, Entry]]] = {}
    for step, entry in trace.entries("before", "after"):
        by_layout.setdefault(id(entry.layout), []).append((step, entry))
    copies = {}
    for readings in by_layout.values():
        layout = readings[0][1].layout
        for replicas in dict.fromkeys(filter(None, layout.replicas)):
            places = [place for place, each in enumerate(layout.replicas) if each == replicas]
            names = [with_shape(layout, place) for place in places]
            copies[repr((replicas, names))] = names, [(step, entry.joined_at(places)) for step, entry in readings]
    return copies


def _drift(first: _Copy, second: _Copy) -> tuple[str, list[int]] | None:
    """Return when two copies part, and in which weights, unless they begin apart or meet again."""
    ones, others = ([(step, joined) for step, joined in each if step >= 0] for each in (first, second))
    pairs = enumerate(zip(ones, others, strict=False))
    turn = next((turn for turn, (one, other) in pairs if one[1] != other[1]), None)
    if turn is None or (turn == 0 and first[0][1] != second[0][1]):
        return None  # they stay equal, or are shards, stages or experts
    if {joined for _, joined in ones[turn:]} & {joined for _, joined in others[turn:]}:
        return None  # the job averages them now and then, or one rank has had fewer batches
    values = enumerate(zip(split(ones[turn][1]), split(others[turn][1]), strict=True))
    places = [place for place, (one, other) in values if one != other]
    return f"at step {ones[turn][0]}" if turn else "in the warm-up", places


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
        workers = 0 if trace.conditions.get("reuses_batches") else trace.conditions.get("fetching_workers", 0)
        if workers > 1 and 2 * rows.count(workers) > len(rows):
            yield (
                f"the {workers} workers of rank {rank} give the same batches, so each is trained on {workers} "
                "times; share out an IterableDataset by torch.utils.data.get_worker_info()"
            )


def _batches(trace: RankTrace) -> list[str]:
    """Return the fingerprints of the batches that could be read whole."""
    return [entry.joined for _, entry in trace.entries("batch") if UNREAD not in entry.joined]
