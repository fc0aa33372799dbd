"""A result file that outlasts a full disk, its deletion and other writers, since a spare copy is kept elsewhere."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from mlptools import messages
from mlptools.errors import MlptoolsError, os_reason
from mlptools.records.files import set_aside
from mlptools.records.locks import lock
from mlptools.records.reader import BLOCK_BYTES
from mlptools.series.side_files import remove, spare_link

_SPARE_PREFIX = "mlptools-spare-"
_PAUSE_SECONDS = 0.2
_LAST_WAIT_SECONDS = 10.0
_COMPARED_BYTES = 4096


def remove_spare(path: str) -> None:
    """Remove a result file's spare copy, and the link to it."""
    remove(_linked_spare(path), spare_link(path))


def _linked_spare(path: str) -> str | None:
    target = os.path.realpath(spare_link(path))
    return target if os.path.basename(target).startswith(_SPARE_PREFIX) and os.path.isfile(target) else None


class _Copy:
    """An open file, whose first `size` bytes are the start of the output."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.size = descriptor, os.fstat(descriptor).st_size

    def read(self, offset: int, end: int) -> bytes:
        return os.pread(self.descriptor, min(end - offset, BLOCK_BYTES), offset)

    def begins_with(self, other: "_Copy") -> bool:
        start = max(other.size - _COMPARED_BYTES, 0)
        return self.read(start, other.size) == other.read(start, other.size)


class ResultFile:
    """Appends to a result file, and goes on from where a killed process has left it. Writing never raises."""

    def __init__(self, path: str) -> None:
        self._path, self._held = path, bytearray()  # what neither copy has taken yet
        self._problem, self._pause, self._next_look = "", _PAUSE_SECONDS, 0.0
        try:
            self._result = _Copy(lock(path))
            self._open_spare()
        except OSError as error:
            reason = "another job is writing to it" if isinstance(error, BlockingIOError) else os_reason(error)
            raise MlptoolsError(f"cannot write to {path}: {reason}") from None
        if self._spare.size and not (self._spare.begins_with(self._result) or self._result.begins_with(self._spare)):
            self._result.size = -1  # no file has that size, so it is written again

    def write(self, text: bytes) -> None:
        self._held += text

    def flush(self) -> None:
        """Write what is held to both copies, as far as they take it, and say at once if the result file does not."""
        end = self._saved() + len(self._held)
        try:
            self._fill(self._spare, end)
        except OSError as error:
            messages.warn_once(f"cannot write the spare copy of {self._path} to {self._spare_path}: {os_reason(error)}")
        try:
            if time.monotonic() >= self._next_look:
                self._restore_if_changed()
            self._fill(self._result, end)
        except OSError as error:
            if not self._problem:
                messages.warn(f"cannot write to {self._path}: {os_reason(error)}; the output is kept until it can be")
            self._problem = os_reason(error)
        else:
            if self._problem:
                messages.info(f"{self._path} can be written again, and lacks nothing")
            self._problem = ""
        del self._held[: len(self._held) - (end - self._saved())]

    def blocks(self) -> Iterator[bytes]:
        """Yield all that has been written."""
        offset, end = 0, self._saved() + len(self._held)
        while offset < end and (block := self._read(offset, end)):
            yield block
            offset += len(block)

    def close(self) -> None:
        """Complete the file, and only then remove the spare. Raise MlptoolsError if that cannot be done."""
        deadline = time.monotonic() + _LAST_WAIT_SECONDS
        while True:
            self._next_look = 0.0
            self.flush()
            if not self._problem or (time.monotonic() > deadline and not self._held):
                break
            if time.monotonic() > deadline:
                messages.warn_once(f"waiting for room for {self._path}, since the end of the output is only in memory")
            time.sleep(_PAUSE_SECONDS)
        os.close(self._result.descriptor)
        os.close(self._spare.descriptor)
        if self._problem:
            raise MlptoolsError(
                f"cannot complete {self._path}: {self._problem}. The output is in {self._spare_path}; "
                "once the folder can be written, the same command completes the file and goes on"
            )
        remove(spare_link(self._path), self._spare_path)

    def _open_spare(self) -> None:
        if linked := _linked_spare(self._path):
            self._spare, self._spare_path = _Copy(os.open(linked, os.O_RDWR | os.O_APPEND)), linked
            return
        descriptor, self._spare_path = tempfile.mkstemp(prefix=_SPARE_PREFIX)
        self._spare = _Copy(descriptor)
        remove_spare(self._path)
        with contextlib.suppress(OSError):  # without the link, only this process knows of the spare
            os.symlink(self._spare_path, spare_link(self._path))

    def _saved(self) -> int:
        return max(self._spare.size, self._result.size)

    def _read(self, offset: int, end: int) -> bytes:
        for copy in (self._spare, self._result):
            if offset < copy.size:
                return copy.read(offset, copy.size)
        start = len(self._held) - (end - offset)
        return bytes(self._held[start : start + BLOCK_BYTES])

    def _fill(self, copy: _Copy, end: int) -> None:
        while copy.size < end and (block := self._read(copy.size, end)):
            copy.size += os.write(copy.descriptor, block)

    def _restore_if_changed(self) -> None:
        """Start the result file again, unless it is as it was left."""
        found = os.stat(self._path) if os.path.exists(self._path) else None
        is_own = found and os.path.samestat(found, os.fstat(self._result.descriptor))
        if not (found and is_own and found.st_size == self._result.size):
            if is_own and self._spare.size < self._result.size:
                raise OSError("something else has changed it, and the spare copy lacks a part")
            self._make_way(is_there=bool(found))
            earlier, self._result = self._result, _Copy(lock(self._path))
            if earlier.size > self._spare.size:  # the file that was deleted or replaced is the better spare
                earlier, self._spare = self._spare, earlier
            os.close(earlier.descriptor)
        self._next_look = time.monotonic() + self._pause

    def _make_way(self, is_there: bool) -> None:
        if is_there:
            kept = set_aside(self._path, f"{self._path}.foreign")
            messages.warn(
                f"something else has written to {self._path}, which is now {kept}; the job's output is written "
                "again. If the job's script still tees to this file, remove that, since mlptools writes it"
            )
            self._pause *= 4  # or a writer that comes back would leave a file each time
        else:
            os.makedirs(os.path.dirname(self._path) or os.curdir, exist_ok=True)
            Path(self._path).touch()
            messages.warn(f"{self._path} was deleted or moved; it is written again")
