"""Check a launched run as it goes."""

import os
import time
from collections.abc import Iterable

from mlptools.check.advice.settings_to_come import NOT_LOGGED_YET
from mlptools.check.advice.unfinished_runs import MAY_HANG, converging_too_fast, past_slowest_reference
from mlptools.check.findings import Finding
from mlptools.check.live import ForecastUpdate, LiveCheck, News
from mlptools.console import complain, show
from mlptools.errors import CheckError, DoomedRunError
from mlptools.launch.work import Observer
from mlptools.records.follow import Pause
from mlptools.report import terminal
from mlptools.report.text import checks
from mlptools.series import side_files
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import LoggedRun, RunReader, read_logged_run

_PAUSE_SECONDS = 0.2
_LINGER_SECONDS = 1.0  # a job that is just ending is left to end by itself
_FORECAST_SECONDS = 10.0  # between forecasts, which share the terminal with the job
_LIVE_ADVICE = (NOT_LOGGED_YET.name, MAY_HANG.name, converging_too_fast.name, past_slowest_reference.name)


class Supervisor(Observer):
    """Shows a running job's forecast, and each error as soon as that is certain, and notes how the job ends."""

    def __init__(self, log: str, options: SubmissionOptions, fails_fast: bool) -> None:
        self._log, self._options, self._fails_fast = log, options, fails_fast
        self._live = LiveCheck(log, lambda: RunReader(log, options))
        self._first_error: tuple[float, Finding] | None = None
        self._next_look = self._next_forecast = 0.0
        self._has_given_up = self.have_ranks_ended_well = self.has_ended_by_itself = False

    def on_queued(self, job_id: str, output: str) -> None:
        side_files.write_running_marker(self._log, side_files.SlurmJob(job_id, output))

    def on_success(self) -> None:
        self.have_ranks_ended_well = True

    def look(self) -> None:
        """Raise DoomedRunError to stop the job. One that has logged run_stop is left to save its work."""
        if self._has_given_up or time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _PAUSE_SECONDS
        try:
            news = self._live.poll()
        except CheckError as error:
            complain(f"{self._log} cannot be checked as it goes: {error}")
            self._has_given_up = True
            return
        if Pause.REPLACED in news:
            self._first_error = None
        stop = self._live.checker.records.first("run_stop")
        if stop and self.have_ranks_ended_well:  # without a stop, the run may be going on in the background
            self.has_ended_by_itself = True
            side_files.remove_running_marker(self._log)
        self.is_work_done = self.has_ended_by_itself or bool(stop and stop.meta("status") == "success")
        if stop:  # then the verdict follows
            return
        self._show(news)
        if self._fails_fast and self._first_error and time.monotonic() - self._first_error[0] > _LINGER_SECONDS:
            raise DoomedRunError(self._first_error[1].message)

    def _show(self, news: Iterable[News]) -> None:
        for each in news:
            if isinstance(each, Finding) and (each.severity == "error" or each.rule in _LIVE_ADVICE):
                show(checks.finding_lines(each, terminal.painter()))
                if each.severity == "error" and not self._first_error:
                    self._first_error = time.monotonic(), each
            elif isinstance(each, ForecastUpdate) and time.monotonic() >= self._next_forecast:
                self._next_forecast = time.monotonic() + _FORECAST_SECONDS
                complain(checks.forecast_line(each.pace, each.forecast))

    def finish(self) -> LoggedRun:
        """Read the rest of an ended job's log, and return its run."""
        try:
            if not self._has_given_up and os.path.isfile(self._log):
                self._live.read_the_rest()
                return self._live.checker.finish_run()
        except CheckError:
            pass  # reading it whole gives a run with that finding
        finally:
            self._live.close()
        return read_logged_run((self._log, self._options))
