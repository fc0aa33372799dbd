"""Read a log while it is being written."""

import contextlib
import io
import os
import select
import stat
import time
from collections.abc import Generator, Iterator
from enum import Enum

from mlptools.errors import CheckError, os_reason
from mlptools.records.reader import BLOCK_BYTES, GZIP_MAGIC, STANDARD_INPUT, open_log, read_blocks

_REMEMBERED_BYTES = 4096


class Tail:
    """Reads what has been added to the file of a name, without ever waiting.

    `generation` goes up when reading starts again, in a file that was replaced or rewritten.
    """

    def __init__(self, path: str, position: int = 0) -> None:
        self.path, self.generation = path, 0
        self._file: io.FileIO | None = None
        self._position, self._last = position, b""

    def read(self) -> bytes:
        """Return the next block, or nothing if there is none yet."""
        try:
            named = io.FileIO(self.path)  # on NFS, only opening a file shows what other nodes have written
        except OSError:
            return self._next_block()
        if self._file and not os.path.sameopenfile(self._file.fileno(), named.fileno()):
            if block := self._next_block():
                named.close()
                return block
            self._start_again()
        self.close()
        self._file = named
        return self._next_block()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _next_block(self) -> bytes:
        if self._file is None:
            return b""
        try:
            if os.pread(self._file.fileno(), len(self._last), self._position - len(self._last)) != self._last:
                self._start_again()
            block = os.pread(self._file.fileno(), BLOCK_BYTES, self._position)
        except OSError:  # on NFS, another node has deleted it
            return b""
        self._position += len(block)
        self._last = (self._last + block[-_REMEMBERED_BYTES:])[-_REMEMBERED_BYTES:]
        return block

    def _start_again(self) -> None:
        self.generation, self._position, self._last = self.generation + 1, 0, b""


class Pause(Enum):
    """Why a followed log has no new bytes."""

    ABSENT = "absent"
    IDLE = "idle"
    REPLACED = "replaced"


def follow_blocks(path: str, timeout: float) -> Generator[bytes | Pause, None, None]:
    """Yield new bytes, or after `timeout` seconds why there are none. A pipe ends with its writer; a file never."""
    while True:
        try:
            with open_log(path) as file:
                if path == STANDARD_INPUT or not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    yield from _follow_pipe(file.fileno(), timeout)
                    return
                is_compressed = os.pread(file.fileno(), 2, 0) == GZIP_MAGIC
            yield from read_blocks(path) if is_compressed else _follow_file(path, timeout)
            return
        except FileNotFoundError:
            yield Pause.ABSENT
            time.sleep(timeout)
        except OSError as error:
            raise CheckError(os_reason(error)) from None


def _follow_pipe(descriptor: int, timeout: float) -> Iterator[bytes | Pause]:
    while True:
        if not select.select([descriptor], [], [], timeout)[0]:
            yield Pause.IDLE
        elif block := os.read(descriptor, BLOCK_BYTES):
            yield block
        else:
            return


def _follow_file(path: str, timeout: float) -> Iterator[bytes | Pause]:
    with contextlib.closing(Tail(path)) as tail:
        while True:
            generation, block = tail.generation, tail.read()
            if tail.generation != generation:
                yield Pause.REPLACED
            if not block:
                time.sleep(timeout)
            yield block or Pause.IDLE
