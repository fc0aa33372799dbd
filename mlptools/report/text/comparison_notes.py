"""The notes under a comparison."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mlptools.analysis.compare import Comparison
from mlptools.analysis.shared_seeds import SharedSeed
from mlptools.analysis.sides import Side
from mlptools.analysis.time_split import SlowBlock
from mlptools.report.text.amounts import Unit, amount_text
from mlptools.report.text.gaps import letter, time_unit
from mlptools.text import clip, count, likewise, listing, rounded, show

_MOST_SLOW_BLOCKS = 3


def comparison_notes(comparison: Comparison) -> Iterator[str]:
    """Yield what limits the comparison, where sides differ from the reference, and their slow blocks."""
    sides, unit = {letter(index): side for index, side in enumerate(comparison.sides)}, time_unit(comparison)
    if projected := [name for name, side in sides.items() if side.is_projected]:
        yield (
            f"{listing(projected, most=len(projected))}: this is a projection, from the pace without warm-up and the "
            "RCP's mean at the batch size; it cannot show whether the settings converge"
        )
    yield from dict.fromkeys(note for gap in comparison.gaps for note in gap.notes)
    yield from _shared_seeds(comparison)
    yield from _own_notes(sides)
    yield from _slow_first_blocks(sides, unit)
    for name, side in sides.items():
        if differences := side.differences_from_reference:
            parts = [f"{clip(each.key)} is {show(each.value)}, not {show(each.reference)}" for each in differences]
            yield f"{name} differs from the RCP's reference at its batch size: {listing(parts, most=99)}"
        yield from _later_slow_blocks(name, side, unit)


def _shared_seeds(comparison: Comparison) -> Iterator[str]:
    for gap in comparison.gaps:
        for shared in [each for each in gap.shared_seeds if each.evaluations][:1]:
            others = likewise(len(gap.shared_seeds) - 1, "other pair")
            parting = _parting_text(shared, comparison.sides[0].progress_unit)
            yield f"{listing(shared.paths)} share seed {show(shared.seed)}{others}{parting}"


def _own_notes(sides: dict[str, Side]) -> Iterator[str]:
    """Yield each note once, after the names of the sides that have it."""
    names_by_note = defaultdict(list)
    for name, side in sides.items():
        for note in side.notes:
            names_by_note[note].append(name)
    yield from (f"{listing(names, most=len(names))}: {note}" for note, names in names_by_note.items())


def _slow_first_blocks(sides: dict[str, Side], unit: Unit) -> Iterator[str]:
    firsts = {name: [block for block in side.slow_blocks if block.is_first] for name, side in sides.items()}
    if costs := [f"in {_which(name, own, sides[name])} it {_cost(own, unit)}" for name, own in firsts.items() if own]:
        yield f"the first block is slow: {'; '.join(costs)}"


def _later_slow_blocks(name: str, side: Side, unit: Unit) -> Iterator[str]:
    by_progress = defaultdict(list)
    for block in sorted(side.slow_blocks, key=lambda block: -block.minutes_lost):
        if not block.is_first:
            by_progress[block.progress].append(block)
    groups = list(by_progress.values())
    for worst, *others in groups[:_MOST_SLOW_BLOCKS]:
        where = f"{worst.path}:{worst.line}: the block up to {amount_text(worst.progress)} {side.progress_unit}"
        yield f"{where} {_cost([worst], unit)}{likewise(len(others), 'other run')}"
    if more := sum(map(len, groups[_MOST_SLOW_BLOCKS:])):
        yield f"{name} has {count(more, 'more slow block')}; --format json lists them"


def _which(name: str, blocks: Sequence[SlowBlock], side: Side) -> str:
    return name if side.runs == 1 else f"{count(len(blocks), 'run')} of {name}"


def _cost(blocks: Sequence[SlowBlock], unit: Unit) -> str:
    factor = statistics.fmean(each.factor for each in blocks)
    lost = statistics.fmean(each.minutes_lost for each in blocks) * unit.factor
    return f"is {factor:.1f} times as slow as its neighbours, which costs {lost:.2f} {unit.symbol}"


def _parting_text(shared: SharedSeed, unit: str) -> str:
    if (parting := shared.parting) is None:
        return f", and agree on {count(shared.evaluations, 'evaluation')}"
    results = [
        show(value) if progress is None else f"{show(value)} at {rounded(progress)} {unit}"
        for value, progress in zip(parting.values, parting.progress, strict=True)
    ]
    return f", and differ first at evaluation {parting.number}: {' against '.join(results)}"
