"""Scores as CSV."""

import csv
import io
import os
from collections.abc import Sequence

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


def score_csv(scores: Sequence[Score]) -> str:
    """A row for each result."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(
        [*_RESULT_COLUMNS, "rcp_verdict", "rcp_factor", "runs", "dropped_runs", "models", "instance_scale", "notes"]
    )
    for score in scores:
        dropped = " ".join(os.path.relpath(run.path, score.path) for run in score.runs if run.dropped)
        rate = (score.throughput.models, score.throughput.instance_scale) if score.throughput else (None, None)
        cells = [getattr(score, column) for column in _RESULT_COLUMNS]
        writer.writerow(
            map(
                _inert,
                [*cells, score.rcp.verdict, score.rcp.factor, len(score.runs), dropped, *rate, "; ".join(score.notes)],
            )
        )
    return output.getvalue()


def _inert(cell: object) -> object:
    """Spreadsheets take text that starts with one of these for a formula; a leading quote stops that."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
