"""Wait for a submitted job, and end it on a failure. submitit's own wait hides failures, and needs sacct."""

import abc
import contextlib
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlptools import messages
from mlptools.errors import LaunchError
from mlptools.launch.work import GRACE_SECONDS, RankFailure, Reports, blame, last_error
from mlptools.text import printable

_POLL_SECONDS = 0.2
_LONGEST_QUEUE_PAUSE_SECONDS = 30.0
_SHARED_FOLDER_LAG_SECONDS = 60  # NFS may hide a new file for that long


class _Watcher(abc.ABC):
    def __init__(self, job: Any, reports: Reports, num_proc: int) -> None:
        self._job, self._reports, self._ranks = job, reports, set(range(num_proc))

    def wait(self, announcement: str) -> None:
        try:
            with _sigterm_as_exit():
                messages.info(announcement)
                while self._unfinished():
                    self._raise_if_failed()
                    time.sleep(_POLL_SECONDS)
        except BaseException:
            self._cancel()
            raise

    @abc.abstractmethod
    def _raise_if_failed(self) -> None: ...

    @abc.abstractmethod
    def _cancel(self) -> None: ...

    def _unfinished(self) -> set[int]:
        return self._ranks - self._reports.finished()

    def _failures(self) -> dict[int, RankFailure]:
        """Ranks lose their peers as a job is taken down to start again, which is no failure."""
        return {} if self._reports.is_requeueing() else dict(self._reports.failures())

    def _stderr(self, rank: int) -> Path:
        return Path((self._job.task(rank) if len(self._ranks) > 1 else self._job).paths.stderr)

    def _raise_if_unfinished(self) -> None:
        for rank in sorted(self._unfinished()):
            reason = "it ran out of time" if self._reports.is_requeueing() else last_error(self._stderr(rank))
            raise LaunchError(
                f"job {self._job.job_id} ended before rank {rank} finished: {reason or 'it left no message'}; "
                f"see {self._job.paths.folder}"
            )


class LocalWatcher(_Watcher):
    def _raise_if_failed(self) -> None:
        has_ended = self._job.done()
        gone = {rank for rank, pid in self._reports.pids().items() if not _is_alive(pid)} & self._unfinished()
        killed = {} if self._reports.is_requeueing() else {rank: RankFailure(0, rank, "was killed") for rank in gone}
        failures = list((killed | self._failures()).values())
        if failures and (has_ended or any(failure.is_conclusive for failure in failures)):
            raise blame(failures)
        if has_ended:
            self._raise_if_unfinished()

    def _cancel(self) -> None:
        """SIGTERM first, so that a Run can log its end; submitit then sends SIGINT and SIGKILL."""
        unfinished = self._unfinished()
        for rank, pid in self._reports.pids().items():
            if rank in unfinished:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGTERM)
        self._await_end()
        self._job.cancel()
        self._await_end()

    def _await_end(self) -> None:
        deadline = time.monotonic() + GRACE_SECONDS + 1
        while not self._job.done() and time.monotonic() < deadline:
            time.sleep(0.05)


class SlurmWatcher(_Watcher):
    """srun ends the other ranks when one fails, so the blame can wait until the job has left the queue."""

    _pause, _next_question, _ended_at = 1.0, 0.0, 0.0

    def _raise_if_failed(self) -> None:
        now, failures = time.monotonic(), self._failures()
        if not self._ended_at and now >= self._next_question:
            self._ended_at = 0.0 if self._is_queued() else now
            self._pause = min(self._pause * 1.1, _LONGEST_QUEUE_PAUSE_SECONDS)
            self._next_question = now + self._pause
        elif failures:
            self._next_question = min(self._next_question, now + 1.0)
        if not self._ended_at:
            return
        said = self._what_slurm_said()
        # srun names a task that a signal ended; those that it then ends itself are "Terminated".
        for task, how in re.findall(r"srun: error: \S+: tasks? (\d+)\S*: (?!Terminated|Exited)(.+)", said)[:1]:
            failures.setdefault(int(task), RankFailure(time.time(), int(task), f"was killed: {printable(how)}"))
        if failures:
            raise blame(list(failures.values()))
        if re.search(r"(srun|slurmstepd)\S*: error", said) or now - self._ended_at > _SHARED_FOLDER_LAG_SECONDS:
            self._raise_if_unfinished()

    def _cancel(self) -> None:
        subprocess.run(["scancel", "--quiet", self._job.job_id], check=False)

    def _is_queued(self) -> bool:
        answer = subprocess.run(["squeue", "--noheader", "--jobs", self._job.job_id], capture_output=True, text=True)
        return bool(answer.stdout.strip()) if answer.returncode == 0 else "Invalid job id" not in answer.stderr

    def _what_slurm_said(self) -> str:
        try:
            return self._stderr(0).read_text(errors="replace")
        except OSError:
            return ""


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _sigterm_as_exit() -> Iterator[None]:
    """So that a launcher that is told to end takes its job with it, as it does on Ctrl-C."""
    is_free = (
        threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if is_free:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        if is_free:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
