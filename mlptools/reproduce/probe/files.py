"""Notice when a try reads a file that an earlier try has left, such as a checkpoint."""

import contextlib
import os
import stat
import sys
from typing import Any

from mlptools import environment

_NO_CHECKPOINTS = ("/proc/", "/sys/", "/run/")
_CACHES = ("/__pycache__/", "/.cache/", "/torchinductor_", "/.triton/")


def note_earlier_files() -> None:
    """Look at each file that Python opens for reading, if there were earlier tries."""
    if not (earlier := environment.read(environment.TRACE_EARLIER)):
        return
    began, ended = map(int, earlier.split())

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int) or arguments[2] & (os.O_WRONLY | os.O_TRUNC):
            return
        with contextlib.suppress(OSError, ValueError):  # the job's own call fails likewise
            status = os.stat(arguments[0])
            if began <= status.st_ctime_ns <= ended and stat.S_ISREG(status.st_mode) and status.st_size:
                _note(os.path.abspath(os.fsdecode(arguments[0])))

    sys.addaudithook(on_event)


def _note(path: str) -> None:
    if not (path.startswith(_NO_CHECKPOINTS) or any(each in path for each in _CACHES)):
        from mlptools.reproduce.probe.journal import journal

        journal().note("read", path)
