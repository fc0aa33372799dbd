"""The runs of a series that do not count. Each is kept as result_N.txt.K, with the reason on its last line."""

import contextlib
import os
import re
from collections.abc import Iterator

from mlptools import messages
from mlptools.errors import MlptoolsError, os_reason
from mlptools.records.files import set_aside
from mlptools.records.locks import is_live
from mlptools.records.reader import end_of_file
from mlptools.text import natural_order, printable

_NOTE = "mlptools: this run was set aside: "
_FOUND_UNFINISHED = "it was found unfinished"


def set_run_aside(log: str, reason: str | None, named_after: str | None = None) -> str | None:
    """Move a file out of the result, say so, and return its new name. Without a `reason`, nothing is added to it."""
    if is_live(log):
        raise MlptoolsError(f"another job is writing to {log}")
    try:
        if os.path.isfile(log) and not os.path.getsize(log):
            os.unlink(log)
        if not os.path.lexists(log):
            return None
        kept = set_aside(log, named_after)
    except OSError as error:
        raise MlptoolsError(f"cannot move the unfinished {log} aside: {os_reason(error)}") from None
    if reason:
        with contextlib.suppress(OSError), open(kept, "ab") as file:
            file.write(f"\n{_NOTE}{printable(reason)}\n".encode(errors="replace"))
    which = log if named_after in (None, log) else f"a later run than that of {named_after}"
    messages.info(f"{which} is set aside, and kept as {kept}: {reason or _FOUND_UNFINISHED}")
    return kept


def noted_reason(path: str) -> str | None:
    """Return the reason on a file's last line, or None if it has never been set aside with one."""
    last_line = end_of_file(path).decode(errors="replace").rstrip().rpartition("\n")[2] if os.path.isfile(path) else ""
    return last_line.removeprefix(_NOTE) if last_line.startswith(_NOTE) else None


def runs_set_aside(folder: str) -> Iterator[tuple[str, str]]:
    """Yield the path of each run in the folder that was ever set aside, and why it was."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    for name in sorted(filter(re.compile(r"result_.*\.txt\.\d+").fullmatch, names), key=natural_order):
        path = os.path.join(folder, name)
        yield path, noted_reason(path) or _FOUND_UNFINISHED
