"""Lay out columns as lines of text.

rich measures the text, but its own tables take three seconds for a thousand rows, which is longer than the work.
"""

import itertools
import shutil
import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from mlptools.report.columns import Column
from mlptools.report.terminal import Paint, unpainted

_GAP = "  "
_NARROWEST_NAME = 14


def table_lines(columns: Sequence[Column], paint: Paint = unpainted, indent: str = "") -> Iterator[str]:
    """Yield the headings, if there are any, and the rows. Numbers stand at the right, and names wrap to fit."""
    has_headings = any(column.heading for column in columns)
    texts = [[column.heading] * has_headings + [cell.text for cell in column.cells] for column in columns]
    widths = _fitted(columns, [max(map(cell_len, each), default=0) for each in texts], len(indent))
    for index, row in enumerate(zip(*texts, strict=True)):
        is_heading = has_headings and index == 0
        for pieces in itertools.zip_longest(*map(_wrapped, row, widths), fillvalue=""):
            cells = map(_padded, pieces, columns, widths, itertools.repeat(unpainted if is_heading else paint))
            line = (indent + _GAP.join(cells)).rstrip()
            yield paint(line, "dim") if is_heading else line


def _fitted(columns: Sequence[Column], widths: list[int], indent: int) -> list[int]:
    """Return the widths, with the room that the other columns leave in the terminal shared among those of names."""
    names = sorted((index for index, column in enumerate(columns) if column.kind == "name"), key=widths.__getitem__)
    room = shutil.get_terminal_size((120, 24)).columns - indent - len(_GAP) * (len(columns) - 1)
    room -= sum(width for index, width in enumerate(widths) if index not in names)
    fitted = list(widths)
    for done, index in enumerate(names):
        fitted[index] = min(widths[index], max(_NARROWEST_NAME, room // (len(names) - done)))
        room -= fitted[index]
    return fitted


def _wrapped(text: str, width: int) -> list[str]:
    if (whole := cell_len(text)) <= width:
        return [text]
    return textwrap.wrap(text, width * len(text) // whole)  # which counts characters, however wide they are


def _padded(text: str, column: Column, width: int, paint: Paint) -> str:
    room, shown = " " * (width - cell_len(text)), paint(text, text) if text and column.kind == "badges" else text
    return room + shown if column.kind == "number" else shown + room
