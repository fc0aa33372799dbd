"""Scores and tables as CSV."""

import csv
import io
import os
from collections.abc import Callable, Iterator, Sequence

from mlptools.analysis.run_rows import RunRows
from mlptools.report.formats import Style
from mlptools.report.spreadsheet import cell_of, cell_text
from mlptools.submission.score.result import Score
from mlptools.submission.table.summary import Tables
from mlptools.text import printable

_RESULT_COLUMNS = (
    "path",
    "benchmark",
    "usage",
    "ruleset",
    "raw_minutes",
    "scaling_factor",
    "scaling_source",
    "minutes",
    "energy_joules",
    "provisional",
)


def score(scores: Sequence[Score], style: Style) -> Iterator[str]:
    """Yield a header and a row for each result."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    others = ["rcp_verdict", "rcp_factor", "runs", "dropped_runs", "models", "instance_scale", "notes"]
    writer.writerow([*_RESULT_COLUMNS, *others, "window_minutes", "window_rcp_verdict"])
    for result in scores:
        dropped = " ".join(os.path.relpath(run.path, result.path) for run in result.runs if run.dropped)
        rate = (result.throughput.models, result.throughput.instance_scale) if result.throughput else (None, None)
        cells = [getattr(result, column) for column in _RESULT_COLUMNS]
        writer.writerow(
            map(
                _literal,
                [
                    *cells,
                    result.rcp.verdict,
                    result.rcp.factor,
                    len(result.runs),
                    dropped,
                    *rate,
                    "; ".join(result.notes),
                    *((window.minutes, window.rcp.verdict) if (window := result.median_window) else (None, None)),
                ],
            )
        )
    yield output.getvalue()


def table(tables: Tables, style: Style) -> Iterator[str]:
    """Yield each table under its own header, as the summarizer puts weak scaling after strong in one file."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    for each in tables.tables:
        writer.writerow(column.name for column in each.columns)
        writer.writerows([_literal(cell, cell_text) for cell in row.cells(each.columns)] for row in each.rows)
    yield output.getvalue()


def runs(runs: RunRows, style: Style) -> Iterator[str]:
    """Yield one header, and a row for each run."""
    output = io.StringIO()
    rows: list[Sequence[object]] = [runs.columns]
    rows += ([cell_of(row.get(name)) for name in runs.columns] for row in runs.rows)
    csv.writer(output, lineterminator="\n").writerows([_literal(cell) for cell in row] for row in rows)
    yield output.getvalue()


def _literal(cell: object, harmless: Callable[[str], str] = printable) -> object:
    """Return the cell, with a leading quote if a spreadsheet would otherwise take it for a formula."""
    if not isinstance(cell, str):
        return cell
    text = harmless(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
