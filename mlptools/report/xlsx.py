"""Tables as workbooks. A round's has a sheet for each division, in sections by availability."""

import io
import itertools
from collections.abc import Iterator
from typing import Any

from mlptools.analysis.run_rows import RunRows
from mlptools.errors import import_extra
from mlptools.report.formats import Style
from mlptools.report.spreadsheet import cell_of, cell_text
from mlptools.submission.table.summary import Note, Row, Table, Tables
from mlptools.submission.table.values import Value

_DIVISIONS = ("closed", "open")
# The sections in their official order, each with the words by which a system's status names it.
_SECTIONS = {
    "Available on-premise": ("prem",),
    "Available cloud": ("cloud",),
    "Preview": ("preview",),
    "Research, Development, or Internal (RDI)": ("research", "rdi"),
}
_WIDEST_PIXELS = 320


def table(tables: Tables, style: Style) -> Iterator[bytes]:
    """Yield the workbook's bytes."""
    output = io.BytesIO()
    has_several_rounds = len({each.ruleset for each in tables.tables}) > 1
    with import_extra("xlsxwriter", "xlsx").Workbook(output, {"in_memory": True}) as book:
        for ruleset, of_round in itertools.groupby(tables.tables, lambda each: each.ruleset):
            ids = (f"{ruleset.version.removesuffix('.0')}-{index:04}" for index in itertools.count())
            for each in of_round:
                before, after = f"{ruleset} " if has_several_rounds else "", " weak" if each.scaling == "weak" else ""
                for division, rows in _by_division(each).items():
                    _add_division(book, f"{before}{division}{after}", each, rows, ids)
        _add_notes(book, tables.notes)
    yield output.getvalue()


def runs(runs: RunRows, style: Style) -> Iterator[bytes]:
    """Yield the bytes of a workbook with a row for each run."""
    output, columns = io.BytesIO(), runs.columns
    with import_extra("xlsxwriter", "xlsx").Workbook(output, {"in_memory": True}) as book:
        sheet = _add_sheet(book, "runs", columns)
        for line, row in enumerate(runs.rows, 1):
            _write_row(sheet, line, [_exact(cell_of(row.get(name))) for name in columns])
        sheet.autofilter(0, 0, len(runs.rows), len(columns) - 1)
        sheet.autofit(_WIDEST_PIXELS)
        _add_notes(book, runs.notes)
    yield output.getvalue()


def _exact(cell: Value) -> Value:
    """Return a whole number as text if a spreadsheet would round it, as it would a long seed."""
    return str(cell) if isinstance(cell, int) and abs(cell) >= 10**15 else cell


def _add_notes(book: Any, notes: list[Note]) -> None:
    if notes:
        sheet = _add_sheet(book, "notes", ["path", "message"])
        for line, note in enumerate(notes, 1):
            _write_row(sheet, line, [note.path, note.message])
        sheet.autofit()


def _by_division(table: Table) -> dict[str, list[Row]]:
    by_division: dict[str, list[Row]] = {division: [] for division in _DIVISIONS}
    for row in table.rows:
        division = str(row.system["division"]).lower()
        by_division.setdefault(division if division in _DIVISIONS else "other", []).append(row)
    return by_division


def _by_section(rows: list[Row]) -> dict[str, list[Row]]:
    """Group rows by availability. A status that names no official section makes its own."""
    by_section: dict[str, list[Row]] = {section: [] for section in _SECTIONS}
    for row in rows:
        status = str(row.system["availability"] or "No status")
        named = (section for section, words in _SECTIONS.items() if any(word in status.lower() for word in words))
        by_section.setdefault(next(named, status), []).append(row)
    return {section: own for section, own in by_section.items() if own}


def _add_sheet(book: Any, name: str, header: list[str]) -> Any:
    sheet = book.add_worksheet(name)
    _write_row(sheet, 0, list(header), book.add_format({"bold": True, "bottom": 1}))
    sheet.freeze_panes(1, 0)
    return sheet


def _add_division(book: Any, name: str, table: Table, rows: list[Row], ids: Iterator[str]) -> None:
    sheet = _add_sheet(book, name, ["ID", *table.columns])
    banner = book.add_format({"bold": True, "bg_color": "#D9D9D9"})
    lines = itertools.count(1)
    for section, own in _by_section(rows).items():
        line = next(lines)
        sheet.merge_range(line, 0, line, len(table.columns), "", banner)
        _write_row(sheet, line, [section], banner)
        for row in own:
            _write_row(sheet, next(lines), [next(ids), *row.under(table.columns)])
    sheet.autofit(_WIDEST_PIXELS)


def _write_row(sheet: Any, line: int, cells: list[Value], format: Any = None) -> None:
    """Write each cell by its type, as XlsxWriter's `write` would make formulas and links of some text."""
    for index, cell in enumerate(cells):
        if isinstance(cell, str):
            # XlsxWriter copies a string in <r> tags into the file as XML, unless something follows them.
            if text := cell_text(f"{cell} " if cell.endswith("</r>") else cell):
                sheet.write_string(line, index, text, format)
        elif cell is not None:
            sheet.write_number(line, index, cell, format)
