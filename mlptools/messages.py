"""The toolkit's own messages, each one line. They go through loguru, which is imported at the first one."""

import contextlib
import copy
import os
from typing import Any

from mlptools.text import printable

_PREFIXES = {"INFO": "mlptools: ", "WARNING": "mlptools: warning: "}
_STOCK_HANDLER = 0  # the ID of the one that loguru adds when it is imported
_STOCK_HANDLER_VARIABLES = ("LOGURU_AUTOINIT", "LOGURU_FORMAT", "LOGURU_SERIALIZE")  # with these, it is the user's

_warned: set[str] = set()


def info(message: str) -> None:
    _say("INFO", message)


def warn(message: str) -> None:
    _say("WARNING", message)


def warn_once(message: str) -> None:
    """Warn, unless this process has given the same warning before."""
    if message not in _warned:
        _warned.add(message)
        _say("WARNING", message)


def _say(level: str, message: str) -> None:
    """Give loguru's stock handler a finished line, and the user's handlers a message to format as they wish."""
    line = printable(" ".join(part.strip() for part in message.splitlines()))
    # A message must never end a run. loguru refuses to be re-entered from a signal handler, and a sink may raise.
    with contextlib.suppress(Exception):
        from loguru import logger

        handlers = dict(logger._core.handlers)  # type: ignore[attr-defined]
        if _STOCK_HANDLER in handlers and not any(name in os.environ for name in _STOCK_HANDLER_VARIABLES):
            stock = {_STOCK_HANDLER: handlers.pop(_STOCK_HANDLER)}
            _limited_to(stock, logger.opt(depth=2, raw=True)).log(level, f"{_PREFIXES[level]}{line}\n")
        _limited_to(handlers, logger.opt(depth=2)).log(level, line)


def _limited_to(handlers: dict[int, Any], logger: Any) -> Any:
    """Return a copy of a logger that reaches only some handlers. loguru has no public way to do that."""
    limited = copy.copy(logger)
    limited._core = copy.copy(logger._core)
    limited._core.handlers = handlers
    return limited
