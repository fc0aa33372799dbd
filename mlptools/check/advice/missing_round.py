"""Advice on a run that is newer than the installed rules."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, advice
from mlptools.spec import rounds, upstream


@advice(
    "missing-round",
    "note",
    why="The run dates from a round that the installed mlperf-logging lacks, so an earlier round's rules apply.",
    fix="Check the log where a newer mlperf-logging is installed, or name the earlier round with --ruleset.",
)
def missing_round(log: ExaminedLog) -> Iterator[Remark]:
    """Find a log whose date lies after the newest installed round has closed."""
    if not (log.is_round_chosen or log.is_own_benchmark) and (
        version := rounds.missing_round(log.ruleset, log.run.date_ms)
    ):
        yield Remark(
            f"the run dates from round {version}, which mlperf-logging {upstream.release()} lacks; "
            f"these are the rules of {log.ruleset.version}"
        )
