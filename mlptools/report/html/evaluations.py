"""Each run's evaluations as a table, for those who cannot hover over its curve."""

from collections.abc import Iterable

from msgspec import Struct

from mlptools.report.columns import filled, numbers, words
from mlptools.report.html.curves import is_after_stop, minutes_from_start
from mlptools.submission.load.results import LoggedRun
from mlptools.text import clip, rounded


class EvaluationTable(Struct, frozen=True):
    """The plain text that evaluations.js lays out. Each column is its heading and then its cells."""

    caption: str
    columns: list[list[str]]


def evaluation_tables(runs: Iterable[tuple[str, LoggedRun]]) -> list[EvaluationTable]:
    """Return a table for each named run that has evaluations, in the order of its log."""
    return [_table(name, run) for name, run in runs if run.log.evaluations]


def _table(name: str, run: LoggedRun) -> EvaluationTable:
    log, evaluations = run.log, run.log.evaluations
    columns = filled(
        numbers((log.progress_unit or "progress").capitalize(), [each.progress for each in evaluations], 3),
        numbers("Minutes", [minutes_from_start(log, each) for each in evaluations], 3),
        words("Metric", [clip(each.metric or "") for each in evaluations]),
        words("Value", [rounded(each.value) for each in evaluations]),
        words("Clock", ["after run_stop" if is_after_stop(log, each) else "" for each in evaluations]),
    )
    return EvaluationTable(name, [[column.heading, *(cell.text for cell in column.cells)] for column in columns])
