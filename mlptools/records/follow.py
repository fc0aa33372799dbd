"""Read a log while it is being written."""

import io
import os
import select
import stat
import time
from collections.abc import Iterator
from enum import Enum

from mlptools.errors import CheckError, os_reason
from mlptools.records.reader import BLOCK_BYTES, GZIP_MAGIC, STANDARD_INPUT, open_log, read_blocks

_POLL_SECONDS = 0.1
_REMEMBERED_BYTES = 4096


class Pause(Enum):
    """Why a followed log has no new bytes."""

    ABSENT = "absent"
    IDLE = "idle"
    REPLACED = "replaced"


def follow_blocks(path: str) -> Iterator[bytes | Pause]:
    """Yield new bytes, or why there are none. A pipe ends when its writer does; a file never ends."""
    while True:
        try:
            with open_log(path) as file:
                if path == STANDARD_INPUT or not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    yield from _follow_pipe(file.fileno())
                    return
                if os.pread(file.fileno(), 2, 0) == GZIP_MAGIC:
                    yield from read_blocks(path)
                    return
                yield from _follow_file(file, path)
            yield Pause.REPLACED
        except FileNotFoundError:
            yield Pause.ABSENT
            time.sleep(_POLL_SECONDS)
        except OSError as error:
            raise CheckError(os_reason(error)) from None


def _follow_pipe(descriptor: int) -> Iterator[bytes | Pause]:
    while True:
        if not select.select([descriptor], [], [], _POLL_SECONDS)[0]:
            yield Pause.IDLE
        elif block := os.read(descriptor, BLOCK_BYTES):
            yield block
        else:
            return


def _follow_file(file: io.BufferedReader, path: str) -> Iterator[bytes | Pause]:
    """Yield a file's new bytes until the path leads to another file, or what was read has been overwritten."""
    descriptor, position, tail = file.fileno(), 0, b""
    while os.pread(descriptor, len(tail), position - len(tail)) == tail:
        if block := os.pread(descriptor, BLOCK_BYTES, position):
            position += len(block)
            tail = (tail + block)[-_REMEMBERED_BYTES:]
            yield block
        elif os.path.exists(path) and not os.path.samestat(os.stat(path), os.fstat(descriptor)):
            return
        else:
            yield Pause.IDLE
            time.sleep(_POLL_SECONDS)
