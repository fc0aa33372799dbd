"""The one handler that mlptools adds to mllog's logger."""

import logging
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mlperf_logging import mllog

from mlptools import environment
from mlptools.logger.logfile import LogFile
from mlptools.logger.recent_records import RecentRecords
from mlptools.records.record import TOKEN
from mlptools.runlog.files import JOB_SCRIPT_KEYS

if TYPE_CHECKING:
    from mlptools.logger.run import Run

shared_logger: Any = mllog.get_mllogger()

_RECORD = re.compile(rf'\n?({TOKEN.decode()}.*?"key": (?:"(.*?)", "value": )?.*)')


class ProcessLog(logging.Handler):
    """Writes each of mllog's records to this process's log file, and remembers the current run's."""

    def __init__(self) -> None:
        super().__init__()
        self.recent = RecentRecords()
        self.file = LogFile(self.recent)
        self.run: Run | None = None
        self.attached_mode: str | None = None  # of the check before a run_start that comes from mllog
        self.has_started_clock = False  # and has not begun another run since
        self._replaced_variables: Mapping[str, str | None] = {}

    def send(self, level: int, text: str) -> None:
        """Hand text to all the handlers of mllog's logger, whatever its level, as scripts quieten every logger."""
        logger, self.level = shared_logger.logger, logging.NOTSET
        if self not in logger.handlers:  # mllog.config may change the logger at any time
            logger.addHandler(self)
        record = logger.makeRecord(logger.name, level, "mllog", 0, text, (), None)
        if logger.filter(record):
            logger.callHandlers(record)

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        self.file.write(text, self.other_streams())
        if match := _RECORD.match(text):
            key = match[2]
            self.recent.add(key, f"{match[1]}\n".encode(errors="replace"))
            if key in ("init_start", "run_start"):
                self.has_started_clock = key == "run_start"
            if key == "run_stop" and environment.RUN_SEED not in os.environ:
                self.file.unlock()
            elif not str(key).startswith(JOB_SCRIPT_KEYS):
                self.file.mark_live()

    def other_streams(self) -> list[Any]:
        """Return the streams to which the logger's other handlers write each record, such as stdout."""
        handlers = (each for each in shared_logger.logger.handlers if isinstance(each, logging.StreamHandler))
        return [each.stream for each in handlers if each.level <= logging.INFO]

    def begin_run(self, run: "Run", seed: int) -> None:
        """Note that a run is open, and tell the workers that it will start of its file and seed."""
        self.run = run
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
shared_logger.logger.addHandler(process_log)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process_log.after_fork)
