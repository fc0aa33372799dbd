"""Scores and tables as CSV."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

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
_LAST_COLUMNS = ("official", "rcp_pass_chance", "rcp_likely_factor")


def score(scores: Sequence[Score], style: Style) -> Iterator[str]:
    """Yield a header and a row for each result."""
    others = ["rcp_verdict", "rcp_factor", "runs", "dropped_runs", "models", "instance_scale", "notes"]
    others += ["window_minutes", "window_rcp_verdict", *_LAST_COLUMNS]
    yield _document([[*_RESULT_COLUMNS, *others], *map(_score_row, scores)])


def _score_row(score: Score) -> list[object]:
    rate, window = score.throughput, score.median_window
    return [
        *(getattr(score, column) for column in _RESULT_COLUMNS),
        score.rcp.verdict,
        score.rcp.factor,
        len(score.runs),
        " ".join(os.path.relpath(run.path, score.path) for run in score.runs if run.dropped),
        *((rate.models, rate.instance_scale) if rate else (None, None)),
        "; ".join(score.notes),
        *((window.minutes, window.rcp.verdict) if window else (None, None)),
        *(getattr(score, column) for column in _LAST_COLUMNS),
    ]


def table(tables: Tables, style: Style) -> Iterator[str]:
    """Yield each table under its own header, as the summarizer puts weak scaling after strong in one file."""
    for each in tables.tables:
        yield _document([each.columns, *(row.under(each.columns) for row in each.rows)], cell_text)


def runs(runs: RunRows, style: Style) -> Iterator[str]:
    """Yield one header, and a row for each run."""
    columns = runs.columns
    yield _document([columns, *([cell_of(row.get(name)) for name in columns] for row in runs.rows)])


def _document(rows: Iterable[Sequence[object]], harmless: Callable[[str], str] = printable) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows([_literal(cell, harmless) for cell in row] for row in rows)
    return output.getvalue()


def _literal(cell: object, harmless: Callable[[str], str]) -> object:
    """Return the cell, with a leading quote if a spreadsheet would otherwise take it for a formula."""
    if not isinstance(cell, str):
        return cell
    text = harmless(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
