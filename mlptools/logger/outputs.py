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
from mlptools.logger.logfile import log_file

_STOCK_HANDLERS = (logging.StreamHandler, logging.FileHandler)

_prepared: tuple[logging.Logger, list[logging.Handler]] | None = None
_failed_handlers: set[logging.Handler] = set()


def _prepare(logger: logging.Logger) -> None:
    """Put the log file first among the logger's handlers, and drop any that would write a record twice."""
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
    """Hand text to the logger's handlers, whatever the logger's level: quietening libraries must not cost the log."""
    _prepare(logger)  # each time, since mllog.config may have changed the logger or its handlers
    log_file.level = logging.NOTSET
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
        log_file.append(line.encode(errors="replace"))
        return
    try:
        handler.stream.write(line)
        handler.stream.flush()
    except Exception:
        _complain_once(handler)


def notice_new_file() -> None:
    """Have the handlers compared with the log file again before the next record."""
    global _prepared
    _prepared = None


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
