"""One rank of a submitit job, as it runs on its node."""

import contextlib
import os
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlptools import environment
from mlptools.console import show
from mlptools.distributed import rendezvous
from mlptools.distributed.launcher_variables import AGENT_STORE_VARIABLE, LAUNCHERS, SRUN
from mlptools.distributed.meeting import meet
from mlptools.distributed.placement import Placement, launcher_placement
from mlptools.distributed.setup import MEETING_SECONDS
from mlptools.environment import log_path
from mlptools.errors import import_extra
from mlptools.host.openmp import unpinned
from mlptools.host.process import set_threads
from mlptools.launch.caches import flush_allocation, flush_this_machine, log_flush
from mlptools.launch.commands import lone_rank_variables, run_as_task, run_through_tee
from mlptools.launch.tee_process import RESTART_LINE
from mlptools.launch.work import Command, Function, Job, Observer, Reports, thread_defaults

_STALE_VARIABLES = (
    *(name for launcher in LAUNCHERS if launcher is not SRUN for name in launcher[1:]),
    "MASTER_ADDR",
    "MASTER_PORT",
    AGENT_STORE_VARIABLE,
)


@dataclass
class RankTask:
    """The callable that submitit runs for each rank. It meets the other ranks, does the work and reports."""

    work: Function | Command
    reports: Reports
    job: Job
    unset: Sequence[str]  # variables that submitit sets
    pipe: str | None  # for the output, where all tasks share a machine with the launcher

    def __call__(self) -> None:
        task = import_extra("submitit", "slurm").JobEnvironment()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, which would keep a failed job alive
        is_requeued = self.reports.begin(task.global_rank)
        is_done = is_requeued and self.reports.has_succeeded()
        if is_requeued and not is_done and task.global_rank == 0:
            self._announce_restart()
        dumps = import_extra("cloudpickle", "slurm").dumps
        self.reports.run_and_report(task.global_rank, lambda: None if is_done else self._run(task), dumps)

    def checkpoint(self) -> Any:
        """Ask submitit to queue the job again, from its start, when time runs out or it is preempted."""
        self.reports.note_requeue(True)
        return import_extra("submitit.helpers", "slurm").DelayedSubmission(self)

    def _run(self, task: Any) -> Any:
        # The submitting shell's variables come along, and may describe another job.
        environment.replace({**dict.fromkeys([*_STALE_VARIABLES, *self.unset]), **self.job.variables})
        if not isinstance(self.work, Function) and (self.job.own_ranks or task.num_tasks == 1):
            return self._run_alone(self.work, task)
        with unpinned(imports_torch=True):
            return self._run_among_others(task)

    def _run_among_others(self, task: Any) -> Any:
        is_slurm = task.cluster == "slurm"
        placement = (
            launcher_placement()
            if is_slurm
            else Placement(task.global_rank, task.num_tasks, task.global_rank, task.num_tasks)
        )
        meeting = rendezvous.meet(placement, None, rendezvous.Deadline.after(MEETING_SECONDS))
        if thread_defaults(placement.local_size or 1):
            set_threads(1)
        os.environ.update(meeting.as_variables() | placement.as_torchrun_variables())
        os.environ[AGENT_STORE_VARIABLE] = "True"

        def wait_for_all(name: str) -> None:
            meet(meeting.store, name, placement.rank, range(task.num_tasks), MEETING_SECONDS, "did not get ready")

        if self.job.clears_caches:
            with _output_to(self.pipe):
                meeting.store.add("unflushed", int(placement.local_rank == 0 and not flush_this_machine()))
            wait_for_all("flushed")
            if placement.rank == 0:
                self._log_flush(not meeting.store.add("unflushed", 0))
        wait_for_all("ready")
        self.reports.note_requeue(False)
        result = None
        if isinstance(self.work, Function):
            result = self.work.run()
        else:
            self._run_command(self.work, task)
        # Rank 0 hosts the store, and must outlast its use.
        meeting.store.add("done", 1)
        while placement.rank == 0 and meeting.store.add("done", 0) < task.num_tasks:
            time.sleep(0.1)
        return result

    def _run_alone(self, command: Command, task: Any) -> None:
        """Run the job's only task, which meets no other and so needs no torch."""
        if not self.job.own_ranks:
            os.environ.update(lone_rank_variables())
        if self.job.clears_caches:
            with _output_to(self.pipe):
                was_flushed = flush_allocation(self.job.own_ranks)
            self._log_flush(was_flushed)
        self.reports.note_requeue(False)
        self._run_command(command, task)

    def _log_flush(self, was_flushed: bool) -> None:
        with _output_to(self.pipe):
            show([log_flush(was_flushed, log_path())])

    def _run_command(self, command: Command, task: Any) -> None:
        """Run the command, and report its failure."""
        self.reports.note(task.global_rank, "started")
        ignored = self.job.ignored_signals
        if task.cluster == "slurm" and not self.job.own_ranks:  # Slurm warns all of a step's processes of its end
            ignored += (signal.SIGUSR2,)
        job = self.job._replace(
            variables={}, ignored_signals=ignored, observer=_Reporter(self.reports, task.global_rank)
        )
        try:
            with _output_to(self.pipe):
                if job.is_captured and task.num_tasks == 1:
                    failures = run_through_tee({0: {}}, command, job, takes_stdout=True, is_task=True)
                else:  # with no process between, which would disturb the order among the ranks
                    failures = run_as_task(task.global_rank, command, job)
        except SystemExit as ending:
            if ending.code == 128 + signal.SIGTERM:  # the task was told to end, and has not failed
                signal.raise_signal(signal.SIGTERM)
            raise
        for failure in failures:
            self.reports.fail(failure)
            os._exit(1)

    def _announce_restart(self) -> None:
        """Part the output of a job that was queued again from that of its first attempt."""
        if self.job.is_captured:
            if records := self.job.variables.get(environment.LOG_FILE):
                with contextlib.suppress(OSError):
                    Path(records).touch()
                    os.replace(records, f"{records}.0")
            with _output_to(self.pipe):
                os.write(1, b"\n" + RESTART_LINE)


@dataclass
class _Reporter(Observer):
    """Tells the launcher how a task goes. Printed by the task, its news could tear a record."""

    reports: Reports
    rank: int

    def on_success(self) -> None:
        self.reports.note(self.rank, "ended")

    def announce(self, news: str) -> None:
        self.reports.announce(self.rank, news)


@contextlib.contextmanager
def _output_to(pipe: str | None) -> Iterator[None]:
    """Send this process's stdout and stderr to a named pipe for a while."""
    with contextlib.ExitStack() as stack:
        if pipe:
            opened = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)  # which fails, and does not hang, without a reader
            stack.callback(os.close, opened)
            os.set_blocking(opened, True)
            for descriptor in (1, 2):
                stack.callback(os.dup2, os.dup(descriptor), descriptor)
                os.dup2(opened, descriptor)
        yield
