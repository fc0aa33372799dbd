"""A command's ranks as processes on this machine."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

from mlptools import environment
from mlptools.console import show
from mlptools.distributed import rendezvous
from mlptools.distributed.launcher_variables import AGENT_STORE_VARIABLE
from mlptools.distributed.master_address import LOOPBACK
from mlptools.distributed.placement import Placement
from mlptools.environment import log_path
from mlptools.errors import MlptoolsError, os_reason
from mlptools.launch import processes
from mlptools.launch.caches import flush_allocation, log_flush
from mlptools.launch.local import POLL_SECONDS, LocalRanks, rank_variables
from mlptools.launch.silence import stop_if_silent
from mlptools.launch.tee import copying
from mlptools.launch.tee_process import Request
from mlptools.launch.work import Command, Job, Observer, RankFailure, blame, exit_failure, grace_seconds, new_mark
from mlptools.text import listing

_LINGER_SECONDS = 1.0  # in which a script's own `tee` empties its pipe
_STDOUT, _STDERR = 1, 2

Places = Mapping[int, Mapping[str, str]]  # each rank's variables


def lone_rank_variables() -> dict[str, str]:
    """Return torchrun's variables for a job of one rank. That rank hosts its own store, so torch is not needed."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        meeting = rendezvous.Meeting(None, *probe.getsockname())
    place = Placement(0, 1, 0, 1).as_torchrun_variables()
    return meeting.as_variables() | place | {AGENT_STORE_VARIABLE: "False"}


def run_command_locally(num_proc: int, command: Command, job: Job) -> None:
    """Run a command once for each rank, and wait. If one fails, stop the others and raise LaunchError."""
    with contextlib.ExitStack() as stack:
        if num_proc > 1:
            places = stack.enter_context(rank_variables(num_proc))
        else:
            places = {0: {} if job.own_ranks else lone_rank_variables()}
        takes_stdout, opening = job.is_captured or _outputs_are_one_file(), []
        if job.clears_caches:
            log = job.variables.get(environment.LOG_FILE) or log_path()
            opening.append(log_flush(flush_allocation(job.own_ranks), log))
        if failures := run_through_tee(places, command, job, takes_stdout, opening=opening):
            raise blame(failures)


def run_through_tee(
    places: Places, command: Command, job: Job, takes_stdout: bool, is_task: bool = False, opening: Sequence[str] = ()
) -> list[RankFailure]:
    """Run the ranks with one pipe for their stderr and, if it `takes_stdout`, for that too. Return their failures.

    The lines of the `opening` go ahead of their output.
    """
    terminal = subprocess.DEVNULL if job.is_trial else _STDOUT if takes_stdout else _STDERR
    reading_end, writing_end = os.pipe()
    request = Request(job.transcript, is_task)
    with open(writing_end, "wb") as pipe, copying(reading_end, terminal, request) as tee:
        if takes_stdout:
            os.write(writing_end, "".join(f"{line}\n" for line in opening).encode())
        else:
            show(opening)
        ranks = _CommandRanks(places, command, job, writing_end if takes_stdout else None, writing_end)

        def supervise() -> None:
            tee.keep_alive()
            job.observer.look()
            stop_if_silent(tee, ranks.mark, job.max_silence)

        def failure_of(rank: int, status: int) -> RankFailure | None:
            return exit_failure(rank, status).quoting(tee.state().ending) if status else None

        def has_ended() -> bool:
            if failures:  # what a failed job leaves behind may be stuck, or may never end
                return tee.state().is_closed or time.monotonic() > ended_at + grace_seconds()
            supervise()
            return tee.state().is_closed and not (job.transcript and ranks.family.members())

        def leftovers() -> list[int]:
            return sorted({*tee.writers(), *(ranks.family.members() if job.transcript else ())})

        with ranks.started(places, ranks.start):
            pipe.close()
            failures = ranks.wait(failure_of, supervise)
            ended_at = time.monotonic()
            if not failures:
                tee.state()  # so that the observer finds all that the ranks have printed
                job.observer.on_success()
            if job.is_trial:
                ranks.family.wait(_LINGER_SECONDS)
            elif takes_stdout and not ranks.running:
                _wait_for_leftovers(has_ended, leftovers, job.observer)
            if failures or job.is_trial:
                ranks.stop()
    return failures


def run_as_task(rank: int, command: Command, job: Job) -> list[RankFailure]:
    """Run one rank of a submitted job on this process's own stdout, and return its failure, if it has one."""
    ranks = _CommandRanks({rank: {}}, command, job, None, _STDOUT if job.is_captured else None)

    def writers() -> list[int]:
        return processes.with_open_file(_STDOUT, ranks.family.members())

    with ranks.started([rank], ranks.start):
        if failures := ranks.wait(lambda rank, status: exit_failure(rank, status) if status else None):
            ranks.stop()
        else:
            job.observer.on_success()
            _wait_for_leftovers(lambda: not writers(), writers, job.observer)
    return failures


class _CommandRanks(LocalRanks):
    """A command's ranks. On a terminal they stay in this process group, so that its prompts and keys reach them."""

    def __init__(self, places: Places, command: Command, job: Job, stdout: int | None, stderr: int | None) -> None:
        self.mark = new_mark()
        super().__init__(os.getpgrp() if _has_terminal() and not job.is_detached else 0, self.mark)
        self._places, self._command, self._job, self._stdout, self._stderr = places, command, job, stdout, stderr

    def start(self, rank: int) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                self._command,
                env={**os.environ, **self._job.variables, **self._places[rank], environment.JOB_MARK: self.mark},
                stdout=self._stdout,
                stderr=self._stderr,
                start_new_session=not self.family.group,
                preexec_fn=self._ignore_signals if self._job.ignored_signals else None,
            )
        except OSError as error:
            raise MlptoolsError(f"cannot start {self._command[0]}: {os_reason(error)}") from None

    def _ignore_signals(self) -> None:
        for number in self._job.ignored_signals:
            signal.signal(number, signal.SIG_IGN)


def _has_terminal() -> bool:
    with contextlib.suppress(OSError):
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
        return sys.platform == "linux"  # elsewhere, only a session of its own tells a job's processes apart
    return False


def _wait_for_leftovers(is_done: Callable[[], bool], leftovers: Callable[[], list[int]], observer: Observer) -> None:
    """Wait, as `tee` does, for what the job has left running, and soon say what that is."""
    time_to_say: float | None = time.monotonic() + _LINGER_SECONDS
    while not is_done():
        if time_to_say and time.monotonic() > time_to_say:
            time_to_say, names = None, listing([processes.described(pid) for pid in leftovers()])
            observer.announce(f"the job has ended; waiting for what it has left running: {names or 'a hidden process'}")
        time.sleep(POLL_SECONDS)


def _outputs_are_one_file() -> bool:
    """Return whether this process is itself under `2>&1`, whose order the job's two streams must then keep."""
    with contextlib.suppress(OSError):
        return os.path.sameopenfile(_STDOUT, _STDERR) and not os.isatty(_STDOUT)
    return False
