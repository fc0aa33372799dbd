"""The files in which the processes of one try leave what the probe has seen. They are no format to keep.

The probe may run in a Python that has nothing but torch, so this module needs only the standard library.
"""

import array
import json
import multiprocessing
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mlptools.errors import MlptoolsError, os_reason

# What the probe reads, in the order in which one spoils the next within a step.
Part = Literal["frozen", "before", "batch", "output", "gradients", "after"]
Fact = Literal[
    "torch", "layout", "rank", "conditions", "run_start", "may_be_warm_up", "warning", "unreadable", "captured", "read"
]
OF_OPTIMIZER: tuple[Part, ...] = ("before", "gradients", "after")  # these decide; the others only tell the cause

DIGITS = 12  # of a fingerprint
UNREAD = "-" * DIGITS
CLOCK_FILE = "clock"  # made at the first run_start, and never changed


class Layout(NamedTuple):
    """The tensors of an optimizer, or the parts of a batch or an output."""

    names: Sequence[str]  # a number, where no name is known
    shapes: Sequence[Sequence[int] | None]
    replicas: Sequence[str | None] = ()  # for each, a text that is equal on the ranks that should hold copies of it


class Line(NamedTuple):
    """One line of a process's file."""

    step: int  # the steps that the process had finished, with those of its warm-up
    kind: Part | Fact
    value: Any


class Writer:
    """Writes one process's files. Their names sort alike in every try: by the process's name, and then by its start."""

    def __init__(self, folder: Path) -> None:
        name = multiprocessing.current_process().name.encode(errors="replace").hex()[:128]
        self._path = folder / f"{name}-{time.time_ns()}-{os.getpid()}.trace"
        self._layouts: dict[str, int] = {}

    def write(self, step: int, kind: Part | Fact, value: Any = None) -> None:
        _append(self._path, json.dumps([step, kind, value]).encode() + b"\n")

    def number_of(self, layout: Layout) -> int:
        """Return a layout's number, and write the layout if it is new."""
        if (text := repr(layout)) not in self._layouts:
            self._layouts[text] = len(self._layouts)
            self.write(0, "layout", layout)
        return self._layouts[text]

    def write_samples(self, samples: Sequence[Sequence[float]]) -> int:
        """Keep a sample of each value apart from the lines, as few are ever read. Return where they begin."""
        counted = (array.array("d", [len(sample), *sample]).tobytes() for sample in samples)
        return _append(self._path.with_suffix(".samples"), b"".join(counted))


def lines_of(path: Path) -> Iterator[Line]:
    """Yield a file's lines, without a last one that was cut short."""
    with open(path, "rb") as file:
        yield from (Line(*json.loads(line)) for line in file if line.endswith(b"\n"))


def sample_in(path: Path, offset: int, index: int) -> list[float]:
    """Return one of the samples that were written at `offset`."""
    with open(path.with_suffix(".samples"), "rb") as file:
        file.seek(offset)
        for _ in range(index + 1):
            size = int(array.array("d", file.read(8))[0])
            data = file.read(8 * size)
    return array.array("d", data).tolist()


def mark(folder: Path, name: str, number: int = 0) -> None:
    """Tell the try's other processes of an event."""
    _append(folder / name, b"%d\n" % number)


def marks(folder: Path, name: str) -> list[int]:
    """Return the numbers with which an event has been marked so far."""
    try:
        return [int(line) for line in (folder / name).read_bytes().split(b"\n")[:-1]]
    except FileNotFoundError:
        return []


def _append(path: Path, data: bytes) -> int:
    try:
        with open(path, "ab") as file:
            offset = file.tell()
            file.write(data)
    except OSError as error:
        reason = f"cannot write to {path.parent}: {os_reason(error)}"
        raise MlptoolsError(f"{reason}; set TMPDIR to a folder with room that all ranks can reach") from None
    return offset
