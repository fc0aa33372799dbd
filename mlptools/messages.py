"""The toolkit's own messages, each one line. They go through loguru, which is imported at the first one."""

import contextlib
import importlib

from mlptools.text import printable

_warned: set[str] = set()


def load() -> None:
    """Import loguru now, for a message that will come when time counts."""
    importlib.import_module("loguru")


def info(message: str) -> None:
    _say("INFO", message)


def warn(message: str) -> None:
    _say("WARNING", f"warning: {message}")


def warn_once(message: str) -> None:
    """Warn, unless this process has given the same warning before."""
    if message not in _warned:
        _warned.add(message)
        _say("WARNING", f"warning: {message}")


def _say(level: str, message: str) -> None:
    line = printable(" ".join(part.strip() for part in message.splitlines()))
    # A message must never end a run. loguru refuses to be re-entered from a signal handler, and a sink may raise.
    with contextlib.suppress(Exception):
        from loguru import logger

        logger.opt(depth=2, raw=True).log(level, f"mlptools: {line}\n")
