"""Scores as CSV."""

import csv
import io
import os
from collections.abc import Iterator, Sequence

from mlptools.report.formats import Style
from mlptools.submission.score import Score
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
    writer.writerow(
        [*_RESULT_COLUMNS, "rcp_verdict", "rcp_factor", "runs", "dropped_runs", "models", "instance_scale", "notes"]
    )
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
                ],
            )
        )
    yield output.getvalue()


def _literal(cell: object) -> object:
    """Return the cell, with a leading quote if a spreadsheet would otherwise take it for a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
