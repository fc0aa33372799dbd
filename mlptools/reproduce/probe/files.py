"""Refuse to spoil a real log, and notice when a try reads a file that an earlier try has left, such as a checkpoint."""

import contextlib
import os
import stat
import sys
from typing import Any

from mlptools import environment

_NO_CHECKPOINTS = ("/proc/", "/sys/", "/run/")
_CACHES = ("/__pycache__/", "/.cache/", "/torchinductor_", "/.triton/")
_LOOKED_AT_BYTES = 2**20


def follow_files() -> None:
    """Look at each file that Python is about to open, delete or replace."""
    if not (earlier := environment.read(environment.TRACE_EARLIER)):
        return
    began, ended = map(int, earlier.split())

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.remove", "os.rename", "os.truncate"):
            return
        path = arguments[1] if event == "os.rename" else arguments[0]
        is_relative_to_descriptor = event == "os.remove" and arguments[1] not in (None, -1)
        if isinstance(path, int) or is_relative_to_descriptor:
            return
        flags = arguments[2] if event == "open" else os.O_WRONLY
        with contextlib.suppress(OSError, ValueError):  # the job's own call fails likewise
            if stat.S_ISREG((status := os.stat(path)).st_mode) and status.st_size:
                if status.st_ctime_ns < began and flags & (os.O_WRONLY | os.O_RDWR):
                    _refuse_if_log(os.fsdecode(path))
                elif began <= status.st_ctime_ns < ended and not flags & (os.O_WRONLY | os.O_TRUNC):
                    _note_read(os.path.abspath(os.fsdecode(path)))

    sys.addaudithook(on_event)


def _refuse_if_log(path: str) -> None:
    with open(path, "rb") as file:
        if b':::MLLOG {"' not in file.read(_LOOKED_AT_BYTES) or path.endswith(".pyc"):
            return
    from mlptools.errors import MlptoolsError

    raise MlptoolsError(
        f"the job would change {path}, which holds a real log; move it away, or give the job another name"
    )


def _note_read(path: str) -> None:
    if not (path.startswith(_NO_CHECKPOINTS) or any(each in path for each in _CACHES)):
        from mlptools.reproduce.probe.journal import journal

        journal().note("read", path)
