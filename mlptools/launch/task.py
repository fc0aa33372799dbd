"""One rank of a submitit job, as it runs on its node."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mlptools import environment
from mlptools.distributed import rendezvous
from mlptools.distributed.launcher_variables import LAUNCHERS, SRUN
from mlptools.distributed.meeting import meet
from mlptools.distributed.placement import Placement, launcher_placement
from mlptools.distributed.setup import MEETING_SECONDS
from mlptools.errors import import_extra
from mlptools.host.process import set_threads
from mlptools.launch.caches import clear_caches
from mlptools.launch.commands import LINGER_SECONDS, lone_rank_variables
from mlptools.launch.processes import Family
from mlptools.launch.work import Command, Function, Reports, end_of_file, exit_failure, grace_seconds, thread_defaults
from mlptools.runlog.files import default_log_path, keep_earlier_run

_PR_SET_PDEATHSIG = 1
_STALE_VARIABLES = (
    *(name for launcher in LAUNCHERS if launcher is not SRUN for name in launcher[1:]),
    "MASTER_ADDR",
    "MASTER_PORT",
    rendezvous.AGENT_STORE_VARIABLE,
)


@dataclass
class RankTask:
    """The callable that submitit runs for each rank. It meets the other ranks, does the work and reports."""

    work: Function | Command
    reports: Reports
    variables: Mapping[str, str | None]  # None unsets
    clears_caches: bool
    own_ranks: bool

    def __call__(self) -> None:
        job = import_extra("submitit", "slurm").JobEnvironment()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, which would keep a failed job alive
        self.reports.begin(job.global_rank)
        dumps = import_extra("cloudpickle", "slurm").dumps
        self.reports.run_and_report(job.global_rank, lambda: self._run(job), dumps)

    def checkpoint(self) -> Any:
        """Ask submitit to queue the job again, from its start, when time runs out or it is preempted."""
        self.reports.note_requeue(True)
        return import_extra("submitit.helpers", "slurm").DelayedSubmission(self)

    def _run(self, job: Any) -> Any:
        # The submitting shell's variables come along, and may describe another job.
        environment.replace({**dict.fromkeys(_STALE_VARIABLES), **self.variables})
        if not isinstance(self.work, Function) and (self.own_ranks or job.num_tasks == 1):
            return self._run_alone(self.work, job)
        is_slurm = job.cluster == "slurm"
        placement = (
            launcher_placement()
            if is_slurm
            else Placement(job.global_rank, job.num_tasks, job.global_rank, job.num_tasks)
        )
        meeting = rendezvous.meet(placement, None, rendezvous.Deadline.after(MEETING_SECONDS))
        if thread_defaults(placement.local_size or 1):
            set_threads(1)
        os.environ.update(meeting.as_variables() | placement.as_torchrun_variables())
        os.environ[rendezvous.AGENT_STORE_VARIABLE] = "True"

        def wait_for_all(name: str) -> None:
            meet(meeting.store, name, placement.rank, range(job.num_tasks), MEETING_SECONDS, "did not get ready")

        if self.clears_caches:
            if placement.rank == 0:
                keep_earlier_run(default_log_path())
            wait_for_all("file-is-ready")
            if placement.local_rank == 0:
                clear_caches(default_log_path())
        wait_for_all("ready")
        self.reports.note_requeue(False)
        result = None
        if isinstance(self.work, Function):
            result = self.work.run()
        else:
            self._run_command(self.work, job)
        # Rank 0 hosts the store, and must outlast its use.
        meeting.store.add("done", 1)
        while placement.rank == 0 and meeting.store.add("done", 0) < job.num_tasks:
            time.sleep(0.1)
        return result

    def _run_alone(self, command: Command, job: Any) -> None:
        """Run the job's only task, which meets no other and so needs no torch."""
        if not self.own_ranks:
            os.environ.update(lone_rank_variables())
        if self.clears_caches:
            keep_earlier_run(default_log_path())
            clear_caches(default_log_path())
        self.reports.note_requeue(False)
        self._run_command(command, job)

    def _run_command(self, command: Command, job: Any) -> None:
        """Run the command in a process group of its own, so that its children end with it, and report a failure."""
        process = subprocess.Popen(command, start_new_session=True, preexec_fn=_prepare_command)
        signal.signal(signal.SIGTERM, lambda *_: _exit_after(process.pid))
        try:
            status = process.wait()
            Family([process.pid]).wait(0 if status else LINGER_SECONDS)
        finally:
            _stop_group(process.pid)
        if status:
            self.reports.fail(exit_failure(job.global_rank, status, end_of_file(job.paths.stderr)))
            os._exit(1)


def _exit_after(group: int) -> None:
    _stop_group(group)
    signal.raise_signal(signal.SIGTERM)


def _stop_group(leader: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not start the grace again
    Family([leader]).stop(grace_seconds())
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _prepare_command() -> None:
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # Slurm's warning of the time limit is for submitit
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
