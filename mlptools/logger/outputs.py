"""Keep mllog's handlers from doubling records, losing them or ending a run."""

import atexit
import contextlib
import errno
import functools
import logging
import os
import sys
from typing import Any

from mlptools import messages
from mlptools.errors import os_reason
from mlptools.logger.logfile import LogFile


class Outputs:
    """The handlers of mllog's logger, with the log file among them."""

    def __init__(self, file: LogFile) -> None:
        self._file = file
        self._arranged: list[logging.Handler] | None = None
        self._failed: set[logging.Handler] = set()

    def write(self, logger: logging.Logger, level: int, text: str) -> None:
        """Hand text to the logger's handlers, whatever its level: quietening libraries must not cost the log."""
        if logger.handlers != self._arranged:  # mllog.config may change the logger or its handlers at any time
            self._arrange(logger)
        self._file.level = logging.NOTSET
        logger.disabled = False  # as logging.config.dictConfig leaves every logger that it does not name
        logger.handle(logger.makeRecord(logger.name, level, "mllog", 0, text, (), None))

    def look_again(self) -> None:
        """Have the handlers compared with the log file before the next record, as that file has changed."""
        self._arranged = None

    def _arrange(self, logger: logging.Logger) -> None:
        """Put the log file among the logger's handlers, and mute any that would write a record to a file twice."""
        others: list[Any] = [handler for handler in logger.handlers if handler is not self._file]
        ours = _identity(self._file.path)
        files, streams = {ours}, set[object]()
        for handler in others:
            if type(handler) is logging.FileHandler:
                _set_muted(handler, (target := _identity(handler.baseFilename)) in files | streams)
                files.add(target)
            elif type(handler) is logging.StreamHandler:
                streams.add(_identity(handler.stream))
            else:
                continue
            vars(handler)["handleError"] = functools.partial(self._complain_once, handler)
        self._file.is_redundant = ours in streams
        # First, so that a stdout that blocks does not hold the record back from the file.
        logger.handlers = [self._file, *others]
        self._arranged = list(logger.handlers)

    def _complain_once(self, handler: "logging.StreamHandler[Any]", record: object) -> None:
        error = sys.exc_info()[1]
        if isinstance(error, RuntimeError):
            return  # a signal handler logged in the middle of a write; the file has the record
        if isinstance(error, OSError) and error.errno in (errno.EPIPE, errno.EBADF):
            _discard_output(handler.stream)
        if handler not in self._failed:
            self._failed.add(handler)
            atexit.register(_flush_or_discard, handler.stream)
            name = getattr(handler, "baseFilename", "stdout")
            reason = os_reason(error) if isinstance(error, OSError) else error
            messages.warn(f"cannot write to {name}: {reason}. Records still go to {self._file.path}")


def _identity(path_or_stream: Any) -> object:
    """Return what is equal for two ways to one file, even if that has yet to be made."""
    is_path = isinstance(path_or_stream, str)
    try:
        status = os.stat(path_or_stream if is_path else path_or_stream.fileno())
    except (OSError, ValueError, AttributeError):
        return os.path.realpath(path_or_stream) if is_path else None
    return status.st_dev, status.st_ino


def _set_muted(handler: logging.FileHandler, is_muted: bool) -> None:
    handler.removeFilter(_nothing)
    if is_muted:
        handler.addFilter(_nothing)
        # Its file may be renamed meanwhile. A closed handler that appends opens its name again when it is needed.
        handler.mode = "a"
        handler.close()


def _nothing(record: logging.LogRecord) -> bool:
    return False


def _flush_or_discard(stream: Any) -> None:
    """Flush a stream at exit, or discard its output: Python would turn a last failed flush into exit status 120."""
    try:
        stream.flush()
    except (OSError, ValueError):
        _discard_output(stream)


def _discard_output(stream: Any) -> None:
    with contextlib.suppress(OSError, ValueError):
        descriptor, null = stream.fileno(), os.open(os.devnull, os.O_WRONLY)
        if null != descriptor:
            os.dup2(null, descriptor)
            os.close(null)
