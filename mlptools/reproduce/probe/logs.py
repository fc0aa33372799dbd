"""Keep a try out of the job's log files, and notice when the job starts its clock."""

import os
import re
import sys
from typing import Any

from mlptools import environment

_CLOCK_RECORD = re.compile(r':::MLLOG .*"key": ?"(init_start|run_start)"')


def follow_logging() -> None:
    """Give each FileHandler a file in the try's folder, since any of them may become mllog's. Read all records."""
    import logging

    handler: Any = logging.FileHandler
    logger: Any = logging.Logger
    make, send = handler.__init__, logger.callHandlers

    def make_elsewhere(self: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
        make(self, stand_in_for(os.fsdecode(filename)), *args, **kwargs)

    def read_and_send(self: Any, record: Any) -> None:
        _notice(record.msg)
        send(self, record)

    handler.__init__, logger.callHandlers = make_elsewhere, read_and_send


def follow_stdout() -> None:
    """Read what the job prints, as it may print its records itself."""
    stream: Any = sys.stdout
    if not hasattr(stream, "__dict__"):
        return
    write = stream.write

    def read_and_write(text: str) -> Any:
        _notice(text)
        return write(text)

    stream.write = read_and_write


def stand_in_for(path: str) -> str:
    """Return the file that a try writes in place of this one. A stream, or a file of the try's own, stays."""
    folder, path = environment.read(environment.TRACE), os.path.abspath(path)
    is_stream = path.startswith(("/dev/std", "/dev/fd/", "/proc/")) or (
        os.path.exists(path) and not os.path.isfile(path)
    )
    if not folder or is_stream or path.startswith(folder + os.sep):
        return path
    own = os.path.join(folder, "logs", os.path.realpath(path).lstrip(os.sep))
    os.makedirs(os.path.dirname(own), exist_ok=True)
    return own


def copy_for_resuming(named: str, own: str) -> None:
    """Give the try's own log the run that `Run.resume` names, unless the try has begun one there itself."""
    import shutil

    from mlptools.errors import MlptoolsError, os_reason
    from mlptools.records.files import readable_records

    if any(record.key == "run_start" for record in readable_records(own)):
        return
    source = stand_in if os.path.isfile(stand_in := stand_in_for(named)) else named
    try:
        shutil.copyfile(source, own)
    except OSError as error:
        raise MlptoolsError(f"cannot resume {named}: {os_reason(error)}") from None


def _notice(text: object) -> None:
    if isinstance(text, str) and (match := _CLOCK_RECORD.search(text)) and environment.read(environment.TRACE):
        from mlptools.reproduce.probe.journal import journal

        if match[1] == "run_start":
            journal().note_run_start()
        else:
            journal().note_init_start()
