"""The one loop over a job's processes on this machine, whether they run a command or a function."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from mlptools.distributed import rendezvous
from mlptools.distributed.launcher_variables import AGENT_STORE_VARIABLE
from mlptools.distributed.master_address import LOOPBACK
from mlptools.distributed.placement import Placement
from mlptools.distributed.setup import MEETING_SECONDS
from mlptools.host.openmp import unpinned
from mlptools.launch.processes import Family
from mlptools.launch.signals import ending_signals_as_exit, only_ctrl_c
from mlptools.launch.work import RankFailure, grace_seconds, thread_defaults

POLL_SECONDS = 0.02


class Process(Protocol):
    """What the loop needs of a rank's process, as subprocess.Popen has it."""

    @property
    def pid(self) -> int: ...
    def poll(self) -> int | None: ...
    def kill(self) -> None: ...


@contextlib.contextmanager
def rank_variables(num_proc: int) -> Iterator[dict[int, dict[str, str]]]:
    """Give each rank's variables. The store is here, as under torchrun, so that no rank has to find a free port."""
    with unpinned(imports_torch=True):
        meeting = rendezvous.host_store(LOOPBACK, 0, MEETING_SECONDS, num_proc)
        shared = meeting.as_variables() | thread_defaults(num_proc) | {AGENT_STORE_VARIABLE: "True"}
        places = (Placement(rank, num_proc, rank, num_proc) for rank in range(num_proc))
        yield {place.rank: shared | place.as_torchrun_variables() for place in places}


class LocalRanks:
    """The ranks that have been started, and the family of processes that they head."""

    def __init__(self, group: int = 0, mark: str = "") -> None:
        self.running: dict[int, Process] = {}
        self.family, self._grace_seconds = Family([], group, mark), grace_seconds()

    @contextlib.contextmanager
    def started(self, ranks: Iterable[int], start: Callable[[int], Process]) -> Iterator[None]:
        """Start the ranks. They are stopped on an exception or an ending signal, and if this process is killed."""
        with ending_signals_as_exit(), contextlib.ExitStack() as stack:
            try:
                for rank in ranks:
                    self.running[rank] = start(rank)
                    self.family.add(self.running[rank].pid)
                stack.enter_context(self.family.stopped_if_orphaned(self._grace_seconds))
                yield
            except BaseException as error:
                self.stop(has_had_ctrl_c=bool(self.family.group) and isinstance(error, KeyboardInterrupt))
                raise

    def wait(
        self, failure_of: Callable[[int, int], RankFailure | None], supervise: Callable[[], None] = lambda: None
    ) -> list[RankFailure]:
        """Wait until all have ended or one has failed. `failure_of` judges a rank by its exit status."""
        failures: list[RankFailure] = []
        while self.running and not any(failure.is_conclusive for failure in failures):
            supervise()
            time.sleep(POLL_SECONDS)
            for rank, process in list(self.running.items()):
                if (status := process.poll()) is not None:
                    del self.running[rank]
                    failures += filter(None, [failure_of(rank, status)])
        return failures

    def stop(self, has_had_ctrl_c: bool = False) -> None:
        """Stop the whole family. Ranks that the terminal has interrupted first get time to act on that."""
        deadline = time.monotonic() + (self._grace_seconds if has_had_ctrl_c else 0)
        with only_ctrl_c():
            try:
                while self.family.members() & {each.pid for each in self.running.values()}:
                    if time.monotonic() > deadline:
                        break
                    time.sleep(POLL_SECONDS)
                self.family.stop(self._grace_seconds)
            finally:
                self.family.kill()
                for process in self.running.values():
                    process.kill()  # one that has not made its session yet
                    _wait_for(process)


def _wait_for(process: Process) -> None:
    """Wait until a process has ended. Popen.wait would block for ever if a signal has cut short a call of `poll`."""
    if process.poll() is None:
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        process.poll()
