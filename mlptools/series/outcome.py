"""Read from a run's log what decides whether it counts, whatever has become of its process."""

from typing import NamedTuple

from mlptools.check.advice.resumed import head_start
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.forecast.progress import timing_of
from mlptools.check.log import LogResult
from mlptools.runlog.divergence import non_finite_accuracy
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import LoggedRun, RunReader
from mlptools.text import show


class Attempt(NamedTuple):
    """One start of a run, as its log tells it."""

    run: LoggedRun
    outcome: str | None = None  # what it has done, such as "reached the target", if that makes it count
    resumed_at: str | None = None


class AttemptReader(RunReader):
    """A reader of a run that also notes its outcome, before the records are let go."""

    _outcome: str | None = None
    _resumed_at: str | None = None

    def finish(self) -> LogResult:
        result = super().finish()
        assert self.examined
        self._outcome = outcome_of(self.examined, passes=result.ok)
        self._resumed_at = str(start) if (start := head_start(self.examined.run)) else None
        return result

    def attempt(self, run: LoggedRun) -> Attempt:
        return Attempt(run, self._outcome, self._resumed_at)


def read_attempt(log: str, options: SubmissionOptions) -> Attempt:
    reader = AttemptReader(log, options)
    return reader.attempt(reader.read_run())


def outcome_of(log: ExaminedLog, passes: bool = False) -> str | None:
    """Return what a run has done that a repeat could only replace by a chosen result, or None."""
    if log.run.is_suspended:
        return "been suspended"
    if _has_reached_target(log, passes):
        return "reached the target"
    if record := non_finite_accuracy(log.records):
        return f"logged the accuracy {show(record.value)}"
    if (timing := timing_of(log)) and timing.reference and timing.progress > timing.reference.slowest:
        return "gone past the slowest reference"
    return None


def _has_reached_target(log: ExaminedLog, passes: bool) -> bool:
    """Where the rules set no target, go by run_stop. Some references give it no status; then the verdict tells."""
    if log.target and log.target.is_real:
        reached, start = log.target.reached, log.records.first("run_start")
        return bool(reached and start and reached.line > start.line)
    return log.run.status == "success" or (log.run.status not in (None, "aborted") and passes)
