"""Read what has been added to a file, without ever waiting."""

import io
import os

from mlptools.records.reader import BLOCK_BYTES

_REMEMBERED_BYTES = 256


class Tail:
    """Follows a name. `generation` goes up when reading starts again, in a file that was replaced or rewritten."""

    def __init__(self, path: str) -> None:
        self.path, self.generation = path, 0
        self._file: io.FileIO | None = None
        self._position, self._last = 0, b""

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
