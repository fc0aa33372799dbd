"""The one owner of what a process knows about its log."""

import logging
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mlptools import environment
from mlptools.logger.logfile import LogFile
from mlptools.logger.outputs import Outputs
from mlptools.logger.recent_records import RecentRecords
from mlptools.runlog.files import JOB_SCRIPT_KEYS

if TYPE_CHECKING:
    from mlptools.logger.run import Run


class ProcessLog:
    """This process's log file, its recent records, and its open `Run`."""

    def __init__(self) -> None:
        self.recent = RecentRecords()
        self.file = LogFile(self.recent)
        self.outputs = Outputs(self.file)
        self.run: Run | None = None
        self.attached_mode: str | None = None  # of the check before a run_start that comes from mllog
        self.has_started_clock = False  # and has not begun another run since
        self._replaced_variables: Mapping[str, str | None] = {}

    def add(self, logger: logging.Logger, key: Any, line: str, clears_line: bool) -> None:
        """Remember a record's line, and write it to the file and to the logger's other handlers."""
        self.recent.add(key, f"{line}\n".encode())
        self.outputs.write(logger, logging.INFO, "\n" + line if clears_line else line)
        if key in ("init_start", "run_start"):
            self.has_started_clock = key == "run_start"
        if key == "run_stop" and environment.RUN_SEED not in os.environ:
            self.file.unlock()
        elif not str(key).startswith(JOB_SCRIPT_KEYS):
            self.file.mark_live()

    def begin_run(self, run: "Run", seed: int) -> None:
        """Note that a run is open, and tell the workers that it will start of its file and seed."""
        self.run = run
        self.outputs.look_again()
        variables = {environment.LOG_FILE: self.file.path, environment.RUN_SEED: str(seed)}
        self._replaced_variables = environment.replace(variables)

    def change_seed(self, seed: int) -> None:
        """Tell later workers that the open run has taken a checkpoint's seed."""
        os.environ[environment.RUN_SEED] = str(seed)

    def end_run(self) -> None:
        """Undo `begin_run`. Later records stay in the run's file, and none is taken for the next run's."""
        self.run = None
        self.file.unlock()
        self.recent.restart()
        environment.replace(self._replaced_variables)

    def after_fork(self) -> None:
        """Let go of what is the parent's. A child may log to the run's file, but cannot end the run."""
        self.run = None
        self.file.after_fork()


process_log = ProcessLog()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process_log.after_fork)
