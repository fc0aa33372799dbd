"""The toolkit's own messages. They go through loguru, which is imported at the first one."""

import contextlib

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
    from loguru import logger

    # loguru refuses to be re-entered from a signal handler; a message must never end a run.
    with contextlib.suppress(RuntimeError):
        logger.opt(depth=2).log(level, message)
