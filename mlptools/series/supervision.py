"""Check a launched run as it goes, and say when its job is to be stopped."""

import os
import time

from msgspec import structs

from mlptools.check.advice.logged_values import is_of_divergence, not_finite
from mlptools.check.advice.resumed import head_start
from mlptools.check.advice.settings_to_come import NOT_LOGGED_YET
from mlptools.check.advice.unfinished_runs import MAY_HANG, converging_too_fast, past_slowest_reference
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Finding
from mlptools.check.live import ForecastUpdate, LiveCheck, News
from mlptools.check.silence import LEAST_SECONDS, longest_silence_seconds
from mlptools.console import complain, show
from mlptools.environment import records_file
from mlptools.errors import CheckError, DoomedRunError, LaunchError
from mlptools.launch.work import Observer, grace_seconds
from mlptools.records.follow import Pause
from mlptools.records.keys import RESUMED, STEP_KEYS, TIMELINE_KEYS, is_said_by_scripts
from mlptools.report import terminal
from mlptools.report.text import checks
from mlptools.runlog.index import RecordIndex
from mlptools.series import side_files
from mlptools.series.outcome import Attempt, AttemptReader, outcome_of, read_attempt
from mlptools.submission.load.options import SubmissionOptions

_PAUSE_SECONDS = 0.2
_LINGER_SECONDS = 1.0  # a job that is just ending is left to end by itself, and output may be that late
_LONGEST_START_SECONDS = 1800.0  # for a run in the background that has shown no pace yet
_FORECAST_SECONDS = 10.0  # between forecasts, which share the terminal with the job
_LIVE_ADVICE = [
    each.name for each in (NOT_LOGGED_YET, MAY_HANG, converging_too_fast, past_slowest_reference, not_finite)
]


class LeftoversError(LaunchError):
    """What a job's script had left running was stopped."""


class Supervisor(Observer):
    """Shows a running job's forecast, and each error as soon as that is certain, and notes how the job ends.

    Until the job prints a record of its run, those in COMPLIANCE_FILE stand in.
    """

    def __init__(self, log: str, options: SubmissionOptions, fails_fast: bool) -> None:
        self._log, self._options, self._fails_fast = log, options, fails_fast
        self._printed = LiveCheck(log, lambda: AttemptReader(log, options))
        self._live = LiveCheck(records_file(log), lambda: AttemptReader(log, options))
        self._filed_news: list[tuple[float, News]] = []
        self._first_error: tuple[float, Finding] | None = None
        self._judged: ExaminedLog | None = None
        self._progress = _progress_in(RecordIndex())
        self._next_look = self._next_forecast = self._progressed_at = 0.0
        self._exited_at: float | None = None
        self._has_given_up = self.have_ranks_ended_well = self.has_ended_by_itself = False

    @property
    def has_seen_run_printed(self) -> bool:
        return self._printed.checker.records.first("run_start") is not None

    def on_queued(self, job_id: str, output: str) -> None:
        side_files.write_running_marker(self._log, side_files.SlurmJob(job_id, output))

    def on_success(self) -> None:
        self.have_ranks_ended_well = True

    def look(self) -> None:
        """Raise DoomedRunError or LeftoversError to stop the job. A run that has logged run_stop may save its work."""
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _PAUSE_SECONDS
        news = self._news()
        records = self._live.checker.records
        if not self.has_ended_by_itself and (progress := _progress_in(records)) != self._progress:
            self._progress, self._progressed_at = progress, time.monotonic()
        if self.have_ranks_ended_well and not self._exited_at:  # only now is all read that was logged before
            self._exited_at = time.monotonic()
        if not (stop := records.first("run_stop")):  # or else the verdict follows
            self._show(news)
        if stop and self.have_ranks_ended_well:  # without a stop, the run may be going on in the background
            self.has_ended_by_itself = self.is_work_done = True
            side_files.remove_running_marker(self._log)
        self._look_for_outcome()
        error = self._first_error if self._fails_fast and not stop else None
        if error and time.monotonic() - error[0] > _LINGER_SECONDS:
            raise DoomedRunError(error[1].message)
        if self._exited_at and time.monotonic() > self._deadline_for_leftovers(self._exited_at, records):
            raise LeftoversError("the grace period is over" if stop else "its run has logged nothing more")

    def finish(self) -> Attempt:
        """Read the rest of an ended job's log, and return its attempt."""
        try:
            if not self._has_given_up and os.path.isfile(self._log):
                self._printed.read_the_rest()
                return self._printed.checker.attempt(self._printed.checker.finish_run())
        except CheckError:
            pass  # reading it whole gives a run with that finding
        finally:
            self._printed.close()
            self._live.close()
        return read_attempt(self._log, self._options)

    def _news(self) -> list[News]:
        if self._has_given_up:
            return []
        try:
            news = self._printed.poll()
            if self._live is not self._printed:
                if all(map(is_said_by_scripts, self._printed.checker.records.by_key)):
                    news += self._news_of_filed()
                else:
                    self._live.close()
                    self._live, self._first_error = self._printed, None
        except CheckError as error:
            complain(f"{self._log} cannot be checked as it goes: {error}")
            self._has_given_up = True
            return []
        if Pause.REPLACED in news:
            self._first_error = None
        return news

    def _news_of_filed(self) -> list[News]:
        """Return those that the job has had time to print itself, as findings on the result file."""
        for each in self._live.poll():
            if not isinstance(each, Finding):
                self._filed_news.append((time.monotonic(), each))
            elif each.rule != NOT_LOGGED_YET.name:  # the script may have printed them
                self._filed_news.append((time.monotonic(), structs.replace(each, path=self._log, line=None)))
        due = [each for since, each in self._filed_news if time.monotonic() - since > _LINGER_SECONDS]
        del self._filed_news[: len(due)]
        return due

    def _look_for_outcome(self) -> None:
        if (log := self._printed.checker.examined) and log is not self._judged:
            self._judged, self.is_work_done = log, self.is_work_done or bool(outcome_of(log))
            if log.records.first(RESUMED) and head_start(log.run):  # other signs of it may yet prove false
                raise DoomedRunError("it has resumed from a checkpoint")

    def _deadline_for_leftovers(self, exited_at: float, records: RecordIndex) -> float:
        """A script under `set +e` exits well after a crash too. Only further records show that its run goes on."""
        if self.has_ended_by_itself:
            patience = 0.0
        elif self._progressed_at > exited_at + _LINGER_SECONDS:
            patience = longest_silence_seconds(records) or _LONGEST_START_SECONDS
        else:
            patience = LEAST_SECONDS
        return max(exited_at, self._progressed_at) + max(grace_seconds(), patience)

    def _show(self, news: list[News]) -> None:
        for each in news:
            if isinstance(each, Finding) and (each.severity == "error" or each.rule in _LIVE_ADVICE):
                show(checks.finding_lines(each, terminal.painter()))
                if (each.severity == "error" or is_of_divergence(each)) and not self._first_error:
                    self._first_error = time.monotonic(), each
            elif isinstance(each, ForecastUpdate) and time.monotonic() >= self._next_forecast:
                self._next_forecast = time.monotonic() + _FORECAST_SECONDS
                complain(checks.forecast_line(each.pace, each.forecast))


def _progress_in(records: RecordIndex) -> object:
    """Return a value that changes with each record of the run itself, and not with a monitor's readings."""
    return len(records.by_key), [each[-1].line for key in (*TIMELINE_KEYS, *STEP_KEYS) if (each := records.all(key))]
