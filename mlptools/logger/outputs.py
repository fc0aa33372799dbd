"""The log file, and the care that keeps mllog's handlers from doubling records or ending a run."""

import atexit
import contextlib
import errno
import functools
import logging
import os
import sys
import time
from typing import Any

from mlptools import messages
from mlptools.dist.ranks import get_rank
from mlptools.errors import os_reason
from mlptools.records.files import default_log_path, holds_a_run

_LARGEST_BACKLOG = 64 * 2**20
_STOCK_HANDLERS = (logging.StreamHandler, logging.FileHandler)


class LogFile(logging.Handler):
    """Opened at the first record. Each record is one unbuffered, appending write.

    So it survives SIGKILL, cannot be torn by other ranks, and is not written again by a forked child.
    What cannot be written is kept, and tried again with the next record.
    """

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._path: str | None = None
        self._descriptor: int | None = None
        self._backlog = b""
        self._has_complained = False
        self.is_redundant = False  # stdout leads to the same file
        self.since_ms = int(time.time() * 1000)  # older records are an earlier run's

    @property
    def path(self) -> str:
        return self._path or os.path.abspath(default_log_path())

    def switch_to(self, path: str | None) -> None:
        """None goes back to $COMPLIANCE_FILE. The file is opened anew, as it may have been renamed."""
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._path, self._descriptor, self._has_complained = path and os.path.abspath(path), None, False

    def forget_backlog(self) -> None:
        self._backlog = b""

    def emit(self, record: logging.LogRecord) -> None:
        self.append(record.getMessage() + "\n")

    def append(self, line: str) -> None:
        if self.is_redundant:
            return
        data, self._backlog = self._backlog + line.encode(errors="replace"), b""
        try:
            if self._descriptor is None:
                self._descriptor = self._open()
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self._backlog = data[:_LARGEST_BACKLOG] + self._backlog
            if not self._has_complained:
                self._has_complained = True
                messages.warn(f"cannot write to {self.path}: {os_reason(error)}. Records still go to stdout")

    def _open(self) -> int:
        path = self._path = self.path
        if get_rank() == 0 and holds_a_run(path, self.since_ms):
            messages.warn(f"{path} already holds a run; this one is appended, and two runs in a file fail the check")
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        opened = [os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)]
        while opened[-1] <= 2:  # the number of a closed stdout, whose handler would then write here too
            opened.append(os.dup(opened[-1]))
        for spare in opened[:-1]:
            os.close(spare)
        return opened[-1]


log_file = LogFile()
_prepared: tuple[logging.Logger, list[logging.Handler]] | None = None
_failed_handlers: set[logging.Handler] = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=log_file.forget_backlog)


def prepare(logger: logging.Logger) -> None:
    """Called before each record, since mllog.config may have changed the logger or its handlers."""
    global _prepared
    if _prepared is not None and _prepared[0] is logger and _prepared[1] == logger.handlers:
        return
    ours = _identity(log_file.path)
    seen, log_file.is_redundant = set(), False
    for handler in list(logger.handlers):
        if type(handler) not in _STOCK_HANDLERS:
            continue
        assert isinstance(handler, logging.StreamHandler)
        target = _identity(handler.stream)
        if target is not None and isinstance(handler, logging.FileHandler) and (target == ours or target in seen):
            logger.removeHandler(handler)
            handler.close()
            continue
        seen.add(target)
        log_file.is_redundant |= target is not None and target == ours
        handler.handleError = functools.partial(_complain_once, handler)  # type: ignore[method-assign]
    # First, so that a stdout that blocks does not hold the record back from the file.
    logger.handlers = [log_file, *(handler for handler in logger.handlers if handler is not log_file)]
    _prepared = logger, list(logger.handlers)


def write(logger: logging.Logger, level: int, text: str) -> None:
    """To the logger's handlers. Not through logger.log: silencing other libraries must not cost the log."""
    prepare(logger)
    if level < logger.level:
        return
    if logger.filters or logger.propagate or not all(map(_is_stock, logger.handlers)):
        logger.disabled = False  # as logging.config.dictConfig leaves every logger that it does not name
        logger.handle(logger.makeRecord(logger.name, level, "mllog", 0, text, (), None))
        return
    # Such handlers only write the text, and a LogRecord would cost as much again.
    line = text + "\n"
    for handler in logger.handlers:
        if level >= handler.level:
            with handler.lock:  # type: ignore[union-attr]
                _write_line(handler, line)


def _is_stock(handler: Any) -> bool:
    is_open = handler is log_file or (
        type(handler) in _STOCK_HANDLERS and handler.stream and handler.terminator == "\n"
    )
    return bool(is_open and not handler.formatter and not handler.filters)


def _write_line(handler: Any, line: str) -> None:
    if handler is log_file:
        log_file.append(line)
        return
    try:
        handler.stream.write(line)
        handler.stream.flush()
    except Exception:
        _complain_once(handler)


def switch_file(logger: logging.Logger, path: str | None) -> None:
    global _prepared
    log_file.switch_to(path)
    _prepared = None
    prepare(logger)


def _identity(path_or_stream: Any) -> tuple[int, int] | None:
    try:
        status = os.stat(path_or_stream if isinstance(path_or_stream, str) else path_or_stream.fileno())
    except (OSError, ValueError, AttributeError):
        return None
    return status.st_dev, status.st_ino


def _complain_once(handler: "logging.StreamHandler[Any]", record: object = None) -> None:
    error = sys.exc_info()[1]
    if isinstance(error, RuntimeError):
        return  # a signal handler logged in the middle of a write; the file has the record
    if isinstance(error, OSError) and error.errno in (errno.EPIPE, errno.EBADF):
        _discard_output(handler.stream)
    if handler not in _failed_handlers:
        _failed_handlers.add(handler)
        atexit.register(_flush_or_discard, handler.stream)
        name = getattr(handler, "baseFilename", "stdout")
        reason = os_reason(error) if isinstance(error, OSError) else error
        messages.warn(f"cannot write to {name}: {reason}. Records still go to {log_file.path}")


def _flush_or_discard(stream: Any) -> None:
    """Python would turn a last failed flush into exit status 120."""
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
