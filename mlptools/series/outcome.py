"""Read from a run's log what decides whether it counts, whatever has become of its process."""

from typing import NamedTuple

from mlptools.check.advice.resumed import head_start
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.forecast.progress import timing_of
from mlptools.check.log import LogResult
from mlptools.records.keys import INTERRUPTED_BY
from mlptools.runlog.divergence import non_finite_accuracy
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import LoggedRun, RunReader
from mlptools.text import show


class Attempt(NamedTuple):
    """One start of a run, as its log tells it."""

    run: LoggedRun
    outcome: str | None = None  # what it has done, such as "reached the target", if that makes it count
    resumed_at: str | None = None
    has_restarted: bool = False  # before it had an outcome, as when a script tries again after a crash


class AttemptReader(RunReader):
    """A reader of a run that also notes its outcome, before the records are let go."""

    _facts: tuple[str | None, str | None, bool] = (None, None, False)

    def finish(self) -> LogResult:
        result, log = super().finish(), self.examined
        assert log
        start = head_start(log.run)
        self._facts = outcome_of(log, passes=result.ok), str(start) if start else None, _has_restarted(log)
        return result

    def attempt(self, run: LoggedRun) -> Attempt:
        return Attempt(run, *self._facts)


def read_attempt(log: str, options: SubmissionOptions) -> Attempt:
    reader = AttemptReader(log, options)
    return reader.attempt(reader.read_run())


def outcome_of(log: ExaminedLog, passes: bool = False) -> str | None:
    """Return what a run has done that a repeat could only replace by a chosen result, or None."""
    if _has_restarted(log):
        return None
    if log.run.is_suspended:
        return "been suspended"
    if _has_reached_target(log, passes):
        return "reached the target"
    if record := non_finite_accuracy(log.records):
        return f"logged the accuracy {show(record.value)}"
    if (timing := timing_of(log)) and timing.reference and timing.progress > timing.reference.slowest:
        return "gone past the slowest reference"
    return None


def _has_restarted(log: ExaminedLog) -> bool:
    """Return whether a second run begins in the log, and the first has neither stopped nor had an outcome by then."""
    if not log.holds_several_runs or len(starts := log.records.all("run_start")) < 2:
        return False
    stops = [each for each in log.records.all("run_stop") if not each.meta(INTERRUPTED_BY)]
    reached = log.target.reached if log.target and log.target.is_real else None
    return all(
        each.line > starts[-1].line for each in filter(None, [*stops, reached, non_finite_accuracy(log.records)])
    )


def _has_reached_target(log: ExaminedLog, passes: bool) -> bool:
    """Where the rules set no target, go by run_stop. Some references give it no status; then the verdict tells."""
    if log.target and log.target.is_real:
        reached, start = log.target.reached, log.records.first("run_start")
        return bool(reached and start and reached.line > start.line)
    return log.run.status == "success" or (log.run.status not in (None, "aborted") and passes)
