"""Find the first place at which two runs differ."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from mlptools.reproduce.logged_values import Logged, LoggedValues, names_a_seed
from mlptools.watch.trace_files import Entry

_PARTS = ("weights", "batch", "output")  # in the order in which one spoils the next


class Difference(Struct, frozen=True):
    """Where two runs part. `step` counts the training forward passes before it, and is None for a record."""

    rank: int
    step: int | None
    part: str  # "weights", "batch", "output" or "record"
    key: str | None  # the name of the parameter, input, output or record


class RecordPair(NamedTuple):
    """Two logs' records in the same place. One is None if its log has fewer of that key."""

    first: Logged | None
    second: Logged | None

    @property
    def either(self) -> Logged:
        found = self.first or self.second
        assert found
        return found

    @property
    def differs(self) -> bool:
        return not (self.first and self.second) or self.first.text != self.second.text

    def difference(self) -> Difference:
        rank = self.either.record.meta("rank")
        return Difference(rank if type(rank) is int else 0, None, "record", self.either.record.key)


def first_in_traces(
    first: Mapping[int, Sequence[Entry]], second: Mapping[int, Sequence[Entry]], parts: Sequence[str] = _PARTS
) -> Difference | None:
    """Return the earliest difference of any rank, and of the lowest rank among equally early ones."""
    found = (_of_rank(rank, first.get(rank, ()), second.get(rank, ()), parts) for rank in first.keys() | second.keys())
    return min(filter(None, found), key=lambda each: (each.step, _PARTS.index(each.part), each.rank), default=None)


def paired_records(first: LoggedValues, second: LoggedValues, is_cut: bool, has_ranks: bool) -> list[RecordPair]:
    """Pair two logs' records, in the order of the first. If either `is_cut`, only those that both have count."""
    pairs = [pair for key in first.by_key | second.by_key for pair in _of_key(key, first, second, is_cut, has_ranks)]
    return sorted(pairs, key=lambda pair: (pair.first is None, pair.either.record.line))


def differ_beyond_seeds(pairs: Sequence[RecordPair], seed: int) -> bool:
    """Tell whether any record differs, other than those that only state a seed, such as the first log's `seed`."""
    differing = (pair.either.record for pair in pairs if pair.differs)
    return any(not names_a_seed(each.key) and (type(each.value), each.value) != (int, seed) for each in differing)


def _of_rank(rank: int, first: Sequence[Entry], second: Sequence[Entry], parts: Sequence[str]) -> Difference | None:
    wanted = ([entry for entry in entries if entry.part in parts] for entries in (first, second))
    for one, other in itertools.zip_longest(*wanted):
        if one != other:
            entry = one or other
            names = one.values | other.values if one and other else {}
            key = next((name for name in names if one.values.get(name) != other.values.get(name)), None)
            return Difference(rank, entry.step, entry.part, key)
    return None


def _of_key(key: str, first: LoggedValues, second: LoggedValues, is_cut: bool, has_ranks: bool) -> Iterator[RecordPair]:
    ones, others = first.by_key.get(key, []), second.by_key.get(key, [])
    if has_ranks:  # their records reach the log in any order, so equal ones are paired first
        unpaired: dict[str, list[Logged]] = {}
        for each in reversed(others):
            unpaired.setdefault(each.text, []).append(each)
        matches = [(each, unpaired[each.text].pop() if unpaired.get(each.text) else None) for each in ones]
        yield from (RecordPair(*match) for match in matches if match[1])
        ones = [each for each, other in matches if not other]
        others = sorted(itertools.chain(*unpaired.values()), key=lambda each: each.record.line)
    pairs = zip(ones, others, strict=False) if is_cut else itertools.zip_longest(ones, others)
    yield from itertools.starmap(RecordPair, pairs)
