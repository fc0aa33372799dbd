"""A table as people are shown it, in a terminal or on a page: columns of cells."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from mlptools.runlog.same_value import are_different
from mlptools.text import clip, is_number, rounded, show


class Cell(Struct, frozen=True):
    """Plain text. On a page it sorts by `number` if it has one, and `link` is the id of an element."""

    text: str
    number: float | None = None
    link: str | None = None
    remark: str | None = None  # on a line below
    alias: str | None = None  # another name, by which the filters find it too
    is_rate: bool = False  # more is better, so it sorts the other way round, and after the times


class Column(Struct, frozen=True):
    """A heading and a cell for each row.

    `kind` is the cells' class in a page's style sheet. In a terminal, a "number" stands at the right, a "name" may
    wrap, and "badges" are coloured.
    """

    heading: str
    kind: str
    cells: list[Cell]


def of_rows(rows: Sequence[Sequence[str]]) -> list[Column]:
    """Return the columns of a row of headings and rows of text, each of which is a label and then numbers."""
    labels, *others = zip(*rows, strict=True)
    return [words(labels[0], labels[1:]), *(words(heading, texts, "number") for heading, *texts in others)]


def filled(*columns: Column) -> list[Column]:
    """Return the columns that are not empty."""
    return [column for column in columns if any(cell.text for cell in column.cells)]


def words(heading: str, values: Iterable[str | None], kind: str = "words") -> Column:
    """Return a column of text."""
    return Column(heading, kind, [Cell(value or "") for value in values])


def numbers(heading: str, values: Sequence[Any], most_decimals: int = 0) -> Column:
    """Return a column whose numbers all have the same decimals, and no more of them than they need."""
    plain = [value for value in values if _is_plain(value)]
    enough = (each for each in range(most_decimals) if all(round(x, each) == round(x, most_decimals) for x in plain))
    decimals = next(enough, most_decimals)

    def cell(value: Any) -> Cell:
        if _is_plain(value):
            return Cell(f"{value:,.{decimals}f}", value)
        return Cell("" if value is None else rounded(value))

    return Column(heading, "number", list(map(cell, values)))


def differences(settings: Sequence[Mapping[str, Any]]) -> list[Column]:
    """Return a column for each key whose values differ, with a row for each mapping. Values are spelt as logged."""
    return [
        Column(clip(key), "number", [_logged(own[key]) if key in own else Cell("") for own in settings])
        for key in sorted({key for own in settings for key in own})
        if are_different(own[key] for own in settings if key in own)
    ]


def _logged(value: Any) -> Cell:
    return Cell(show(value), value if _is_plain(value) else None)


def _is_plain(value: Any) -> bool:
    return is_number(value) and math.isfinite(value) and abs(value) < 1e15
