"""A function's ranks as processes on this machine."""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlptools import environment
from mlptools.errors import MlptoolsError, os_reason
from mlptools.launch.local import LocalRanks, rank_variables
from mlptools.launch.pickled_function import SavedFunction, save_function
from mlptools.launch.signals import ENDING_SIGNALS
from mlptools.launch.work import Function, RankFailure, Reports, blame, exit_failure


def run_function_locally(num_proc: int, work: Function, start_method: str) -> dict[int, Any]:
    """Run a function in a new process for each rank, and return the results by rank."""
    with rank_variables(num_proc) as places, tempfile.TemporaryDirectory(prefix="mlptools-") as folder:
        reports, ranks = Reports(Path(folder)), LocalRanks()
        function = save_function(work, Path(folder, "function")) if start_method == "spawn" else work

        def failure_of(rank: int, status: int) -> RankFailure | None:
            reports.refresh()
            return None if rank in reports.finished() else reports.failures().get(rank) or exit_failure(rank, status)

        with ranks.started(places, lambda rank: _RankProcess(start_method, function, reports, rank, places[rank])):
            if failures := ranks.wait(failure_of):
                raise blame(failures)
            ranks.stop()
        return reports.results()


class _RankProcess:
    """A process of multiprocessing's, which knows how to import the main script again, with Popen's methods."""

    def __init__(self, start_method: str, *arguments: Any) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self._process = context.Process(target=_run_function, args=arguments)
        try:
            self._process.start()
        except OSError as error:
            raise MlptoolsError(f"cannot start the ranks: {os_reason(error)}") from None
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self) -> int | None:
        status: int | None = self._process.exitcode
        return status


def _run_function(work: Function | SavedFunction, reports: Reports, rank: int, variables: Mapping[str, str]) -> None:
    os.setsid()  # so that its own children can be stopped with it
    for number in ENDING_SIGNALS:  # a forked rank inherits the launcher's
        signal.signal(number, signal.SIG_DFL)
    os.environ.update(variables)
    if "torch" in sys.modules and (threads := os.environ.get(environment.DEFAULT_THREADS)):
        sys.modules["torch"].set_num_threads(int(threads))
    reports.run_and_report(rank, work.run)
