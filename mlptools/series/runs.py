"""A whole MLPerf result: several runs, each with a seed and a file of its own."""

import contextlib
import fcntl
import functools
import hashlib
import os
import signal
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mlptools import environment, messages
from mlptools.check.options import CheckOptions
from mlptools.console import complain
from mlptools.errors import DoomedRunError, LaunchError, MlptoolsError, os_reason
from mlptools.launch.signals import handlers_restored
from mlptools.launch.silence import SilenceError
from mlptools.launch.work import Job
from mlptools.records.reader import read_blocks
from mlptools.records.record import TOKEN
from mlptools.series import side_files
from mlptools.series.endings import complete_earlier_run, described, settle
from mlptools.series.judge import SeriesJudge
from mlptools.series.set_aside import runs_set_aside, set_run_aside
from mlptools.series.supervision import Supervisor
from mlptools.series.transcript import Transcript
from mlptools.submission.load.results import LoggedRun, read_logged_run
from mlptools.text import listing

_MOST_ATTEMPTS = 3


class Plan(NamedTuple):
    """The series to run. Its runs' seeds are derived from `seed`."""

    folder: str
    runs: int
    seed: int
    options: CheckOptions
    fails_fast: bool


def result_files(folder: str, runs: int) -> list[str]:
    return [os.path.join(folder, f"result_{index}.txt") for index in range(runs)]


def seed_of_run(series_seed: int, number: int) -> int:
    """Return the seed of a series' run, counted from 1. It has 31 bits, as a drawn one has."""
    return int.from_bytes(hashlib.sha256(f"{series_seed} {number}".encode()).digest()[:4], "big") >> 1


def as_a_run(job: Job, log: str, seed: int) -> Job:
    """Return the job with its seed, and with all its output and records going to `log`."""
    variables = {**job.variables, environment.LOG_FILE: side_files.records_file(log), environment.SEED: str(seed)}
    if "PYTHONUNBUFFERED" not in os.environ:  # into a pipe, Python would hold records back, and lose them in a kill
        variables["PYTHONUNBUFFERED"] = "1"
    return job._replace(variables=variables, transcript=functools.partial(Transcript, log), is_captured=True)


class Series:
    """Does the runs that a folder lacks, by calling `launch` with the job. Nothing in the folder is overwritten."""

    def __init__(self, plan: Plan, job: Job, launch: Callable[[Job], None]) -> None:
        self._plan, self._job, self._launch = plan, job, launch
        self._has_started = self._has_failed_in_teardown = False

    def run(self) -> bool:
        """Do and judge the runs, and return whether the series passes. Raise LaunchError if a job fails."""
        plan, suspended = self._plan, list[str]()
        with _alone_in(plan.folder), _outliving_the_terminal():
            self._judge = SeriesJudge(plan.folder, plan.runs, plan.options)
            try:
                for number, log in enumerate(result_files(plan.folder, plan.runs), 1):
                    kept = self._earlier_run(log)
                    run = kept or self._new_run(number, log)
                    if run.log.is_suspended:
                        suspended.append(log)
                        complain(f"run {number} of {plan.runs}: suspended ({log})")
                        continue
                    complain(f"run {number} of {plan.runs}: {'finished earlier' if kept else 'ended'} ({log})")
                    is_sound = self._judge.add(log, run)
                    if plan.fails_fast and not (self._judge.can_pass and (is_sound or kept)):
                        break
            finally:
                for path, reason in runs_set_aside(plan.folder):
                    complain(f"set aside, and no part of the result: {path}: {reason}")
            if gone := [log for log in self._judge.logs if not os.path.exists(log)]:
                raise LaunchError(f"something has deleted {listing(gone)}; start again to repeat the lost runs")
            if suspended:
                complain(f"no verdict yet: end {listing(suspended)} with Run.resume(), then start this command again")
                return False
            passes = self._judge.conclude()
            if not self._has_started:
                complain(f"nothing was run: this verdict is on the runs that {plan.folder} held; give a new --out")
            return passes and not self._has_failed_in_teardown

    def _earlier_run(self, log: str) -> LoggedRun | None:
        """Return the run that an earlier start has left in the file, if that counts. Otherwise free the name."""
        ending, options = complete_earlier_run(log), self._judge.options
        run = read_logged_run((log, options))
        has_ended = run.log.is_finished or run.log.is_suspended
        if not ending and not has_ended:
            set_run_aside(log, None)
        return run if settle(log, run, ending) and has_ended else None

    def _new_run(self, number: int, log: str) -> LoggedRun:
        if not self._has_started:
            self._has_started, which = True, "this series" if number == 1 else "the runs that start now"
            complain(f"--seed {self._plan.seed} would replay {which}")
        seed = seed_of_run(self._plan.seed, number)
        for _ in range(_MOST_ATTEMPTS):
            complain(f"run {number} of {self._plan.runs}: starting with seed {seed} ({log})")
            if run := self._attempt(log, seed):
                return run
        raise LaunchError(f"run {number} was interrupted {_MOST_ATTEMPTS} times in a row; start again to go on")

    def _attempt(self, log: str, seed: int) -> LoggedRun | None:
        """Run the job once, and return its run, or None if it was interrupted and can be repeated at once."""
        supervisor = Supervisor(log, self._judge.options, self._plan.fails_fast)
        error: BaseException | None = None
        side_files.write_running_marker(log)
        try:
            self._launch(as_a_run(self._job, log, seed)._replace(observer=supervisor))
        except BaseException as raised:
            if os.path.lexists(side_files.spare_link(log)):  # the file is incomplete, and the next start settles it
                if supervisor.have_ranks_ended_well:
                    side_files.remove_running_marker(log)
                raise
            error = raised
        if supervisor.has_ended_by_itself and isinstance(error, LaunchError):
            messages.info(f"what the job had left running was stopped: {described(error)}")
            error = None
        run = supervisor.finish()
        counts = settle(log, run, None if supervisor.has_ended_by_itself else error)
        if isinstance(error, DoomedRunError):
            raise LaunchError(f"the job was stopped, since its run cannot pass: {error}")
        if counts and isinstance(error, LaunchError):
            self._has_failed_in_teardown = True
            how = "was suspended" if run.log.is_suspended else "had logged its success"
            messages.warn(f"{log} is kept, since its run {how}, but then {described(error)}")
        elif error and not isinstance(error, SilenceError):
            raise error
        if counts and _has_no_record(run):
            set_run_aside(log, "it logged no record")
            raise LaunchError(
                f"the command logged no record; it must print MLLOG lines, or write them to ${environment.LOG_FILE}"
            )
        return run if counts else None


def _has_no_record(run: LoggedRun) -> bool:
    """Return whether a log lacks even a damaged record, which would be for the check to speak of."""
    return run.log.last_ms is None and not any(TOKEN in block for block in read_blocks(run.log.path))


@contextlib.contextmanager
def _outliving_the_terminal() -> Iterator[None]:
    """Ignore a hangup, as under nohup, and block it too, since torchrun sets a handler. The jobs inherit both."""
    with handlers_restored() as settable:
        if signal.SIGHUP in settable:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


@contextlib.contextmanager
def _alone_in(folder: str) -> Iterator[None]:
    try:
        os.makedirs(folder, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise MlptoolsError(f"cannot use the folder {folder}: {os_reason(error)}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MlptoolsError(f"another mlptools launch is writing to {folder}") from None
        except OSError:
            pass  # some cluster file systems have no locks
        yield
    finally:
        os.close(descriptor)
