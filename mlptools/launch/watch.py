"""Wait for a submitted job, and end it on a failure. submitit's own wait hides failures, and needs sacct."""

import abc
import contextlib
import functools
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from typing import Any

from mlptools import messages
from mlptools.errors import LaunchError
from mlptools.launch.processes import read_about
from mlptools.launch.signals import ending_signals_as_exit
from mlptools.launch.tee import Tee
from mlptools.launch.work import Observer, RankFailure, Reports, blame, grace_seconds, last_error
from mlptools.records.reader import end_of_file
from mlptools.text import printable

_POLL_SECONDS = 0.2
_SHARED_FOLDER_PAUSE_SECONDS = 2.0
_LONGEST_QUEUE_PAUSE_SECONDS = 30.0
_SHARED_FOLDER_LAG_SECONDS = 60  # NFS may hide a new file for that long


class _Watcher(abc.ABC):
    def __init__(self, job: Any, reports: Reports, num_proc: int, tee: Tee | None) -> None:
        self._job, self._reports, self._ranks, self._tee = job, reports, set(range(num_proc)), tee
        self._has_told_news = False

    def wait(self, announcement: str, observer: Observer, check_silence: Callable[[], None]) -> None:
        """Wait until every rank has finished. On a failure or an interruption, cancel the job and raise."""
        have_all_ended = functools.partial(_have_all_ended, self._reports, len(self._ranks))
        try:
            with ending_signals_as_exit((signal.SIGTERM,)):
                if self._tee:
                    self._tee.follow(self._output_file(), self._liveness_test(), have_all_ended)
                if output := self._output_file():
                    observer.on_queued(self._job.job_id, output)
                messages.info(announcement)
                while self._unfinished():
                    self._look()
                    if self._reports.have_all("ended", len(self._ranks)):
                        observer.on_success()
                    self._exchange_news(observer)
                    if self._unfinished():
                        check_silence()
                        time.sleep(_POLL_SECONDS)
                observer.on_success()
        except BaseException:
            self._cancel()
            raise
        finally:
            self._await_output()

    def has_started(self) -> bool:
        """Return whether the ranks' commands run, so that none waits in a queue or for the others."""
        return self._reports.have_all("started", len(self._ranks))

    def _output_file(self) -> str | None:
        """Return the file with the whole output, unless that comes through a pipe."""
        return None

    @abc.abstractmethod
    def _liveness_test(self) -> Callable[[], bool]:
        """Return a function that tells any process whether the job is still there."""

    @abc.abstractmethod
    def _look(self) -> None:
        """Bring the reports up to date, and raise if the job has failed."""

    @abc.abstractmethod
    def _cancel(self) -> None: ...

    def _exchange_news(self, observer: Observer) -> None:
        observer.look()
        if observer.is_work_done:
            self._reports.note_success()
        if not self._has_told_news and (news := self._reports.news()):
            self._has_told_news = True
            observer.announce(f"rank {min(news)}: {news[min(news)]}")

    def _await_output(self) -> None:
        """Wait for the job's end, if its output goes to a file. Only then is the file whole, as other nodes see it."""
        deadline, pause = time.monotonic() + grace_seconds() + _SHARED_FOLDER_LAG_SECONDS, _POLL_SECONDS
        while self._output_file() and self._liveness_test()() and time.monotonic() < deadline:
            time.sleep(pause := pause * 1.2)

    def _unfinished(self) -> set[int]:
        return self._ranks - self._reports.finished()

    def _failures(self) -> dict[int, RankFailure]:
        """Return the failures by rank. There are none while the job is requeued, as ranks then lose their peers."""
        failures = {} if self._reports.is_requeueing() else self._reports.failures()
        return {rank: failure.quoting(self._last_output(rank)) for rank, failure in failures.items()}

    def _last_output(self, rank: int) -> bytes:
        return self._tee.state().ending if self._tee else self._stderr(rank)

    def _stderr(self, rank: int) -> bytes:
        """Return the end of what a task itself, and Slurm, have written to stderr."""
        task = self._job.task(rank) if len(self._ranks) > 1 else self._job
        return end_of_file(self._output_file() or task.paths.stderr)

    def _raise_if_unfinished(self) -> None:
        for rank in sorted(self._unfinished()):
            last_words = last_error(self._stderr(rank), rank)
            reason = "it ran out of time" if self._reports.is_requeueing() else last_words
            raise LaunchError(
                f"job {self._job.job_id} ended before rank {rank} finished: {reason or 'it left no message'}; "
                f"see {self._job.paths.folder}"
            )


class LocalWatcher(_Watcher):
    """Watches a job of submitit's local executor."""

    def _liveness_test(self) -> Callable[[], bool]:
        return functools.partial(_is_running, int(self._job.job_id))

    def _look(self) -> None:
        has_ended = self._job.done()
        gone = {rank for rank, pid in self._reports.pids().items() if not _is_running(pid)}
        if not self._ranks - self._reports.refresh().finished():  # only now, as a rank reports and then ends
            return
        gone &= self._unfinished()
        killed = {} if self._reports.is_requeueing() else {rank: RankFailure(0, rank, "was killed") for rank in gone}
        failures = list((killed | self._failures()).values())
        if failures and (has_ended or any(failure.is_conclusive for failure in failures)):
            raise blame(failures)
        if has_ended:
            self._raise_if_unfinished()

    def _cancel(self) -> None:
        """End the job, with SIGTERM first so that a rank can save its work. submitit then sends SIGINT and SIGKILL."""
        unfinished = self._ranks - self._reports.refresh().finished()
        for rank, pid in self._reports.pids().items():
            if rank in unfinished:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGTERM)
        self._await_end()
        self._job.cancel()
        self._await_end()

    def _await_end(self) -> None:
        deadline = time.monotonic() + grace_seconds() + 1
        while not self._job.done() and time.monotonic() < deadline:
            time.sleep(0.05)


class SlurmWatcher(_Watcher):
    """Watches a Slurm job. srun ends the other ranks when one fails, so a failure is raised once the job has ended."""

    _pause, _next_question, _next_listing, _ended_at, _state = 1.0, 0.0, 0.0, 0.0, ""

    def has_started(self) -> bool:
        return self._state == "RUNNING" and super().has_started()

    def _output_file(self) -> str | None:
        return str(self._job.paths.stdout) if self._tee else None

    def _liveness_test(self) -> Callable[[], bool]:
        return functools.partial(is_queued, self._job.job_id)

    def _look(self) -> None:
        now = time.monotonic()
        if not self._ended_at and now >= self._next_question:
            self._state = _state_in_queue(self._job.job_id)
            self._ended_at = 0.0 if self._state else now
            self._pause = min(self._pause * 1.1, _LONGEST_QUEUE_PAUSE_SECONDS)
            self._next_question = now + self._pause
        if now < self._next_listing and now != self._ended_at:
            return
        self._next_listing = now + _SHARED_FOLDER_PAUSE_SECONDS
        self._reports.refresh()
        if failures := self._failures():
            self._next_question = min(self._next_question, now + 1.0)
        if not (self._ended_at and self._unfinished()):
            return
        said = self._stderr(0).decode(errors="replace")
        if refusal := re.search(r"(?m)^\S*srun: (?:unrecognized |invalid )?option .*", said):
            raise LaunchError(f"job {self._job.job_id} did not start: {printable(refusal[0])}")
        # srun names a task that a signal ended; those that it then ends itself are "Terminated".
        for task, how in re.findall(r"srun: error: \S+: tasks? (\d+)\S*: (?!Terminated|Exited)(.+)", said)[:1]:
            failures.setdefault(int(task), RankFailure(time.time(), int(task), f"was killed: {printable(how)}"))
        if failures:
            raise blame(list(failures.values()))
        if re.search(r"(srun|slurmstepd)\S*: error", said) or now - self._ended_at > _SHARED_FOLDER_LAG_SECONDS:
            self._raise_if_unfinished()

    def _cancel(self) -> None:
        subprocess.run(["scancel", "--quiet", self._job.job_id], check=False)


def _have_all_ended(reports: Reports, ranks: int) -> bool:
    return reports.refresh().have_all("ended", ranks)


def _state_in_queue(job_id: str) -> str:
    """Return a job's state, such as RUNNING, or nothing if it has left the queue."""
    answer = subprocess.run(["squeue", "--noheader", "--format=%T", "--jobs", job_id], capture_output=True, text=True)
    return answer.stdout.strip() if answer.returncode == 0 or "Invalid job id" in answer.stderr else "UNKNOWN"


def is_queued(job_id: str) -> bool:
    """Return whether Slurm, if this machine has it, still has a job in its queue."""
    return bool(shutil.which("squeue") and _state_in_queue(job_id))


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return b") Z " not in read_about(pid, "stat")
