"""A whole MLPerf result: several runs, each with a seed and a file of its own."""

import contextlib
import fcntl
import functools
import hashlib
import itertools
import os
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from mlptools import environment, messages
from mlptools.check.options import CheckOptions
from mlptools.console import complain
from mlptools.errors import DoomedRunError, LaunchError, MlptoolsError, os_reason
from mlptools.launch.signals import outliving_a_hangup
from mlptools.launch.work import Command, Job
from mlptools.series import endings, filed_records, side_files
from mlptools.series.identity import Identity
from mlptools.series.judge import SeriesJudge
from mlptools.series.outcome import Attempt, read_attempt
from mlptools.series.set_aside import runs_set_aside, set_run_aside
from mlptools.series.supervision import LeftoversError, Supervisor
from mlptools.series.transcript import Transcript
from mlptools.submission.load.discover import is_a_run, result_files_in
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import LoggedRun
from mlptools.text import listing, natural_order, show

_MOST_ATTEMPTS = 3


class Plan(NamedTuple):
    """The series to run. `flags` are those of the launcher that change what the command does."""

    folder: str
    runs: int
    command: Command
    flags: Sequence[str]
    seed: int | None
    options: CheckOptions
    fails_fast: bool
    keeps_earlier_runs: bool


def files_to_come(folder: str, runs: int, present: Collection[str]) -> dict[str, int]:
    """Return the first free names that fill a folder up to so many runs, each with its run's number."""
    names = ((os.path.join(folder, f"result_{index}.txt"), index + 1) for index in itertools.count())
    return dict(itertools.islice((each for each in names if each[0] not in present), max(runs - len(present), 0)))


def seed_of_run(series_seed: int, number: int) -> int:
    """Return the seed of a series' run, counted from 1. It has 31 bits, as a drawn one has."""
    return int.from_bytes(hashlib.sha256(f"{series_seed} {number}".encode()).digest()[:4], "big") >> 1


def as_a_run(job: Job, log: str, seed: int, options: SubmissionOptions | None = None) -> Job:
    """Return the job with its seed, and with all its output and records going to `log`."""
    variables = {**job.variables, environment.SEED: str(seed), environment.RESULT_FILE: os.path.abspath(log)}
    variables[environment.LOG_FILE] = environment.records_file(log)
    if "PYTHONUNBUFFERED" not in os.environ:  # into a pipe, Python would hold records back, and lose them in a kill
        variables["PYTHONUNBUFFERED"] = "1"
    return job._replace(variables=variables, transcript=functools.partial(Transcript, log, options), is_captured=True)


class Series:
    """Does the runs that a folder lacks, by calling `launch` with the job. Nothing in the folder is overwritten."""

    def __init__(self, plan: Plan, job: Job, launch: Callable[[Job], None]) -> None:
        self._plan, self._job, self._launch = plan, job, launch
        self._runs: dict[str, LoggedRun] = {}  # those that count, by their files
        self._has_started = False
        self._logs_given_seeds: bool | None = None

    def run(self) -> bool:
        """Do and judge the runs, and return whether the series passes. Raise LaunchError if it cannot go on."""
        plan = self._plan
        with _alone_in(plan.folder), outliving_a_hangup():
            self._identity = Identity(plan.folder, plan.command, plan.flags, plan.keeps_earlier_runs)
            self._judge = SeriesJudge(plan.folder, plan.runs, plan.options)
            try:
                self._do_runs()
            finally:
                for path, reason in runs_set_aside(plan.folder):
                    complain(f"set aside, and no part of the result: {path}: {reason}")
                if self._logs_given_seeds:
                    complain(f"--seed {self._seed} would replay {self._what_the_seed_gave()}")
            if gone := [log for log in self._runs if not os.path.lexists(log)]:
                raise LaunchError(f"something has deleted {listing(gone)}; start again to repeat the lost runs")
            if suspended := [log for log, run in self._runs.items() if run.log.is_suspended]:
                complain(f"no verdict yet: end {listing(suspended)} with Run.resume(), then start this command again")
                return False
            passes = self._judge.conclude()
            if not self._has_started:
                complain(f"nothing was run: this verdict is on the runs that {plan.folder} held; give a new --out")
            return passes

    def _do_runs(self) -> None:
        plan = self._plan
        found = {*result_files_in(plan.folder), *files_to_come(plan.folder, plan.runs, ())}
        earlier = {log: run for log in sorted(found, key=natural_order) if (run := self._earlier_run(log))}
        self._identity.refuse_another_command(len(earlier))
        self._seed = self._identity.seed(plan.seed, has_runs=bool(earlier or any(runs_set_aside(plan.folder))))
        self._total = max(plan.runs, len(earlier))
        for log, run in earlier.items():
            self._take(log, run, "finished earlier")
        is_sound = True
        for log, number in files_to_come(plan.folder, plan.runs, earlier).items():
            if plan.fails_fast and not (self._judge.can_pass and is_sound):
                break
            if not os.path.lexists(log):  # or the job has made it, and it is judged with the rest
                is_sound = self._take(log, self._new_run(log, seed_of_run(self._seed, number)), "ended")

    def _take(self, log: str, run: LoggedRun, news: str) -> bool:
        """Add a run that counts, and return False if it fails, or the result now must."""
        self._runs[log] = run
        complain(f"run {len(self._runs)} of {self._total}: {'suspended' if run.log.is_suspended else news} ({log})")
        return run.log.is_suspended or self._judge.add(log, run)

    def _earlier_run(self, log: str) -> LoggedRun | None:
        """Return the run that the file holds already, if that counts. Otherwise free the name."""
        ending = endings.complete_earlier_run(log, self._judge.options)
        endings.take_filed_run(log, self._judge.options, self._identity.prints_records, has_failed=bool(ending))
        attempt = read_attempt(log, self._judge.options)
        if not is_a_run(log):  # such as result_summary.txt, which is not ours to move
            messages.warn(f"{log} holds no run, but the official check counts it as one; move it away")
            return attempt.run
        if not (self._identity.is_known or attempt.run.log.is_finished or attempt.run.log.is_suspended):
            attempt = attempt._replace(outcome=None)  # whatever left it there had not counted it
        if reason := endings.why_it_does_not_count(log, attempt, ending):
            set_run_aside(log, reason if ending or attempt.resumed_at else None)
        endings.clear_up(log)
        _end_if_resumed(log, attempt)
        return None if reason else attempt.run

    def _new_run(self, log: str, seed: int) -> LoggedRun:
        """Do a run, again and again with one seed while it is interrupted. Raise LaunchError if the series ends."""
        attempts = 0
        while True:
            attempts += 1
            self._identity.refuse_another_command(len(self._runs))
            self._identity.remember(self._seed)
            self._has_started = True
            complain(f"run {len(self._runs) + 1} of {self._total}: starting with seed {seed} ({log})")
            attempt, error, was_filed = self._attempt(log, seed)
            reason = endings.why_it_does_not_count(log, attempt, error)
            kept = set_run_aside(log, reason) if reason else None
            endings.clear_up(log)
            self._identity.learn_from_run(prints_records=None if reason else not was_filed)
            self._compare_seeds(log, attempt.run, seed)
            if error and not isinstance(error, LaunchError | DoomedRunError):
                raise error
            _end_if_resumed(log, attempt)
            if not reason:
                if error:
                    how = f"had {attempt.outcome}" if attempt.outcome else "had ended"
                    messages.warn(f"{log} counts, since its run {how}, although then {endings.described(error)}")
                return attempt.run
            if why := self._why_not_again(attempt.run, attempts):
                raise LaunchError(_last_words(log, kept, why, reason, attempt.run, error))

    def _attempt(self, log: str, seed: int) -> tuple[Attempt, BaseException | None, bool]:
        """Run the job once. Return its attempt, any error that ended it, and whether its records were only filed."""
        supervisor = Supervisor(log, self._judge.options, self._plan.fails_fast)
        error: BaseException | None = None
        filed_records.make_way(log)
        side_files.write_running_marker(log)
        try:
            self._launch(as_a_run(self._job, log, seed, self._judge.options)._replace(observer=supervisor))
        except BaseException as raised:
            if side_files.is_incomplete(log):  # the next start settles it
                if supervisor.have_ranks_ended_well:
                    side_files.remove_running_marker(log)
                raise
            error = raised
        if isinstance(error, LeftoversError) or (supervisor.has_ended_by_itself and isinstance(error, LaunchError)):
            messages.info(f"what the job had left running was stopped: {endings.described(error)}")
            error = None
        was_filed = not supervisor.has_seen_run_printed and endings.take_filed_run(
            log, self._judge.options, self._identity.prints_records, has_failed=not supervisor.have_ranks_ended_well
        )
        attempt = supervisor.finish()
        if supervisor.has_ended_by_itself and not endings.why_it_does_not_count(log, attempt, None):
            attempt = attempt._replace(outcome=attempt.outcome or "ended")  # even if Ctrl-C has followed
        return attempt, error, was_filed

    def _why_not_again(self, run: LoggedRun, attempts: int) -> str | None:
        if run.log.clock is None:
            return "failed before run_start"
        if self._plan.fails_fast:
            return "was interrupted, and --fail-fast is given"
        return f"was interrupted {attempts} times in a row" if attempts == _MOST_ATTEMPTS else None

    def _compare_seeds(self, log: str, run: LoggedRun, seed: int) -> None:
        if run.log.seeds and self._logs_given_seeds is not False:
            self._logs_given_seeds = _has_seed(run, seed)
            if not self._logs_given_seeds:
                messages.warn(
                    f"{log} logs the seed {show(run.log.seeds[0])}, and not the {seed} of {environment.SEED}, so an "
                    f"interrupted run may get a new seed; hand it on, as with export SEED=${environment.SEED}"
                )

    def _what_the_seed_gave(self) -> str:
        numbers = files_to_come(self._plan.folder, self._total, ())
        are_ours = (_has_seed(run, seed_of_run(self._seed, numbers.get(log, 0))) for log, run in self._runs.items())
        return "this series" if all(are_ours) else "the runs of this start"


def _has_seed(run: LoggedRun, seed: int) -> bool:
    return any(logged in (seed, str(seed)) for logged in run.log.seeds)


def _end_if_resumed(log: str, attempt: Attempt) -> None:
    if attempt.resumed_at:
        raise LaunchError(
            f"the run of {log} resumed from a checkpoint, at {attempt.resumed_at}, so its clock misses the earlier "
            "training, and it cannot count. Put such checkpoints out of the job's reach, and start again"
        )


def _last_words(log: str, kept: str | None, why: str, reason: str, run: LoggedRun, error: BaseException | None) -> str:
    """Return why the series ends at a run that does not count, and the ways to go on."""
    if run.log.last_ms is None and not error:
        reason = f"the command logged no record; it must print MLLOG lines, or write them to ${environment.LOG_FILE}"
    words = f"the series ends, as the run of {log} {why}: {reason}. The same command does it again, with the same seed"
    if kept:
        words += f". To count it as the result's failed run, first do: {shlex.join(['mv', kept, log])}"
    return words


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
