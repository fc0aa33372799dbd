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


def set_run_aside(log: str, reason: str | None) -> None:
    """Move a result file out of the result, and say so. Without a `reason`, it is left as it was found."""
    if is_live(log):
        raise MlptoolsError(f"another job is writing to {log}")
    try:
        if os.path.isfile(log) and not os.path.getsize(log):
            os.unlink(log)
        if not os.path.lexists(log):
            return
        kept = set_aside(log)
    except OSError as error:
        raise MlptoolsError(f"cannot move the unfinished {log} aside: {os_reason(error)}") from None
    if reason:
        with contextlib.suppress(OSError), open(kept, "ab") as file:
            file.write(f"\n{_NOTE}{printable(reason)}\n".encode(errors="replace"))
    messages.info(f"{log} is set aside, and kept as {kept}: {reason or _FOUND_UNFINISHED}")


def runs_set_aside(folder: str) -> Iterator[tuple[str, str]]:
    """Yield the path of each run in the folder that was ever set aside, and why it was."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    for name in sorted(filter(re.compile(r"result_\d+\.txt\.\d+").fullmatch, names), key=natural_order):
        path = os.path.join(folder, name)
        last_line = end_of_file(path).decode(errors="replace").rstrip().rpartition("\n")[2]
        yield path, last_line.removeprefix(_NOTE) if last_line.startswith(_NOTE) else _FOUND_UNFINISHED
