"""Pair the records of two logs, and say how two of them differ."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mlptools.reproduce.differences import Difference, by_how_much, relative_difference
from mlptools.reproduce.logged_values import Logged, names_a_seed, spelled
from mlptools.text import clip, is_number, show

Records = dict[str, list[Logged]]  # those under one name are paired in their order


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
        return Difference(
            rank if type(rank) is int else 0, None, "record", self.either.record.key, None, self._relative
        )

    def in_words(self) -> str:
        record = self.either.record
        if not (self.first and self.second):
            return f"only one try has logged {clip(record.key)} at line {record.line}"
        fields, one, other = _differing_field(self.first.steady, self.second.steady)
        name = ".".join([record.key, *fields[1:]])  # the first only says "value" or "metadata"
        values = f"it was {show(one)}, then {show(other)}"
        return f"{clip(name)} differs first at line {record.line}: {values}{by_how_much(self._relative)}"

    @property
    def _relative(self) -> float | None:
        if not (self.first and self.second and self.first.is_result):
            return None
        _, one, other = _differing_field(self.first.steady, self.second.steady)
        return relative_difference([one], [other]) if is_number(one) and is_number(other) else None


def paired_records(first: Records, second: Records, is_cut: bool, has_ranks: bool) -> list[RecordPair]:
    """Pair two logs' records, in the order of the first. If either `is_cut`, only those that both have count."""
    groups = ((first.get(key, []), second.get(key, [])) for key in first | second)
    pairs = [pair for ones, others in groups for pair in _paired(ones, others, is_cut, has_ranks)]
    return sorted(pairs, key=lambda pair: (pair.first is None, pair.either.record.line))


def first_differing(pairs: Sequence[RecordPair]) -> RecordPair | None:
    """Return the first pair whose records differ."""
    return next((each for each in pairs if each.differs), None)


def results_among(pairs: Sequence[RecordPair]) -> list[RecordPair]:
    """Return the pairs that training has produced, unlike the settings."""
    return [each for each in pairs if each.either.is_result]


def differ_beyond_seeds(pairs: Sequence[RecordPair], seed: int) -> bool:
    """Tell whether any record differs, other than those that only state a seed, such as the first log's `seed`."""
    differing = (pair.either.record for pair in pairs if pair.differs)
    return any(not names_a_seed(each.key) and (type(each.value), each.value) != (int, seed) for each in differing)


def _paired(ones: list[Logged], others: list[Logged], is_cut: bool, has_ranks: bool) -> Iterator[RecordPair]:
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


def _differing_field(one: Any, other: Any) -> tuple[list[str], Any, Any]:
    """Return the names that lead to the first difference of two values, and what each holds there."""
    for name in one | other if isinstance(one, dict) and isinstance(other, dict) else ():
        if spelled(one.get(name)) != spelled(other.get(name)):
            fields, first, second = _differing_field(one.get(name), other.get(name))
            return [name, *fields], first, second
    return [], one, other
