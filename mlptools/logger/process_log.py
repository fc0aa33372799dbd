"""The one handler that mlptools adds to mllog's logger."""

import logging
import os
import re
from typing import Any

from mlperf_logging import mllog

from mlptools import environment
from mlptools.logger.logfile import LogFile, leads_to
from mlptools.records.keys import JOB_SCRIPT_KEYS
from mlptools.records.recent import RecentRecords
from mlptools.records.record import TOKEN

shared_logger: Any = mllog.get_mllogger()

_RECORD = re.compile(rf'\n?({TOKEN.decode()}{{"namespace": .*?"key": (?:"(.*?)", "value": )?.*)')


class ProcessLog(logging.Handler):
    """Writes each of mllog's records to this process's log file, and remembers the current run's."""

    def __init__(self) -> None:
        super().__init__()
        self.recent = RecentRecords()
        self.file = LogFile(self.recent)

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
        self.file.write(text, _other_outputs())
        if match := _RECORD.match(text):
            key = match[2]
            self.recent.add(key, f"{match[1]}\n".encode(errors="replace"))
            if key == "run_stop" and environment.RUN_SEED not in os.environ:
                self.file.unlock()
            elif not str(key).startswith(JOB_SCRIPT_KEYS):
                self.file.mark_live()


def _other_outputs() -> list[Any]:
    """Return the streams to which mllog's other handlers write each record, or the name of a file yet to be opened."""
    outputs = []
    for handler in shared_logger.logger.handlers:
        if isinstance(handler, logging.StreamHandler) and handler.level <= logging.INFO:
            is_reopened = isinstance(handler, logging.FileHandler) and handler.mode == "a"  # as after dictConfig
            outputs.append(handler.stream or (vars(handler)["baseFilename"] if is_reopened else None))
    return outputs


def own_streams_to(path: str) -> list[Any]:
    """Return the streams of the script's own handlers on mllog's logger that have this file open."""
    handlers = (each for each in shared_logger.logger.handlers if isinstance(each, logging.FileHandler))
    return [each.stream for each in handlers if leads_to(each.stream, path)]


process_log = ProcessLog()
shared_logger.logger.addHandler(process_log)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process_log.file.after_fork)
