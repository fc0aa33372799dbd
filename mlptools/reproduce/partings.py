"""Find the first step and tensor at which two tries part."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlptools.reproduce.differences import Difference, by_how_much, relative_difference
from mlptools.reproduce.trace_files import OF_OPTIMIZER, UNREAD, Layout, Part
from mlptools.reproduce.traces import Entry, Moment, RankTrace, Traces, split
from mlptools.text import clip, likewise


class Parting(NamedTuple):
    """Some values that differ in one part of a rank's step. Without `entries`, only one try has that part."""

    rank: int
    step: int
    part: Part
    entries: tuple[Entry, Entry] | None = None
    places: Sequence[int] = ()

    @property
    def is_from_start(self) -> bool:
        return bool(self.entries) and self.step == 0 and self.part in ("frozen", "before")

    def difference(self) -> Difference:
        part = "weights" if self.part in ("frozen", "before", "after") else self.part
        if not self.entries:
            return Difference(self.rank, self.step, part, None)
        layout, place = self.entries[0].layout, self.places[0]
        name = layout.names[place]
        tensor = with_shape(layout, place) if name.removeprefix("tensor ").isdecimal() else name
        relative = relative_difference(*(each.sample(place) for each in self.entries))
        return Difference(self.rank, self.step, part, name, None if layout.shapes[place] is None else tensor, relative)

    def in_words(self) -> str:
        if not self.entries:
            return f"only one try has taken step {self.step} with these weights on rank {self.rank}"
        when = f"first at step {self.step}"
        what = {
            "batch": f"batch differs {when}",
            "output": f"output differs {when}",
            "gradients": f"gradients differ {when}",
            "after": f"weights differ {when}, after its update",
        }.get(
            self.part, "weights differ from the start" if self.step == 0 else f"weights differ before step {self.step}"
        )
        first, others = with_shape(self.entries[0].layout, self.places[0]), likewise(len(self.places) - 1, "other")
        return f"rank {self.rank}'s {what}, in {first}{by_how_much(self.difference().relative)}{others}"


class Comparison(NamedTuple):
    """Where two tries part, and the batches and outputs that differed earlier without reaching the weights."""

    parting: Parting | None
    harmless: list[Parting]


def compare_steps(first: Traces, second: Traces, steps: int | None = None) -> Comparison:
    """Compare the first `steps` steps, or else all, and the passes after the last. The lowest rank wins a tie."""
    harmless: dict[tuple[Part, str], Parting] = {}
    last = max(first.steps, second.steps)
    for step in range(last + 1 if steps is None else steps):
        found = list(_in_step(first, second, step))
        is_decided = step == last or any(each.part in OF_OPTIMIZER for each in found)
        for each in found:
            if not each.entries:
                return Comparison(each, list(harmless.values()))
            names = each.entries[0].layout.names
            if places := [place for place in each.places if (each.part, names[place]) not in harmless]:
                if is_decided:
                    return Comparison(each._replace(places=places), list(harmless.values()))
                harmless |= {(each.part, names[place]): each._replace(places=[place]) for place in places}
    return Comparison(None, list(harmless.values()))


def have_same_shapes(first: Traces, second: Traces) -> bool:
    """Tell whether each rank's first step updates weights of the same shapes in both."""

    def shapes(traces: Traces) -> object:
        return {
            rank: [entry.layout.shapes for step, entry in each.entries("after") if step == 0]
            for rank, each in traces.trained.items()
        }

    return shapes(first) == shapes(second)


def have_same_weights(first: Traces, second: Traces, steps: int) -> bool:
    """Tell whether the weights agree in so many steps, whatever their gradients do."""
    return not any(each.part in ("before", "after") for step in range(steps) for each in _in_step(first, second, step))


def have_same_batches(first: Traces, second: Traces) -> bool:
    """Tell whether batches were seen, and were the same in both."""
    ones, others = (
        [entry.joined for rank in each.ranks.values() for _, entry in rank.entries("batch")] for each in (first, second)
    )
    return bool(ones) and ones == others


def with_shape(layout: Layout, place: int) -> str:
    """Return a value's name or number, and its shape if it is a tensor."""
    name, shape = layout.names[place], layout.shapes[place]
    if name.isdecimal():
        name = f"{'value' if shape is None else 'tensor'} {name}"
    return clip(name) if shape is None else f"{clip(name)} {list(shape)}"


def _in_step(first: Traces, second: Traces, step: int) -> Iterator[Parting]:
    """Yield all that differs in a step, in the order in which one part spoils the next."""
    absent = RankTrace()
    sides = {
        rank: [each.ranks.get(rank, absent).by_step.get(step, {}) for each in (first, second)]
        for rank in first.ranks.keys() | second.ranks.keys()
    }
    places = {(moment, rank) for rank, both in sides.items() for side in both for moment in side}
    for moment, rank in sorted(places, key=lambda each: (each[0].order, each[1])):
        yield from _at(rank, step, moment, *(side.get(moment, []) for side in sides[rank]))


def _at(rank: int, step: int, moment: Moment, ones: list[Entry], others: list[Entry]) -> Iterator[Parting]:
    if [len(each.joined) for each in ones] != [len(each.joined) for each in others] and not (
        moment.part == "gradients" and ones and others  # LBFGS makes as many as it needs
    ):
        yield from [Parting(rank, step, moment.part)] if moment.part in OF_OPTIMIZER else ()
        return
    for one, other in zip(ones, others, strict=False):
        if one.joined != other.joined:
            pairs = enumerate(zip(split(one.joined), split(other.joined), strict=False))
            if places := [place for place, pair in pairs if pair[0] != pair[1] and UNREAD not in pair]:
                yield Parting(rank, step, moment.part, (one, other), places)
