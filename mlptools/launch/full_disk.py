"""Wait for room on a full disk, where what is to be written has no other copy."""

import errno
import functools
import math
import os
import signal
import time
from collections.abc import Callable
from typing import TypeVar

_PAUSE_SECONDS = 0.2
_BLOCK_BYTES = 2**16

_Result = TypeVar("_Result")


def retry_while_full(write: Callable[[], _Result], seconds: float = math.inf) -> _Result:
    """Call `write` again for as long as it finds the disk full, but for no more than `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return write()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or time.monotonic() >= deadline:
                raise
        time.sleep(_PAUSE_SECONDS)


def relay() -> None:
    """Copy stdin to stdout until it ends. This follows srun, which gives its file up at the first error."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):  # these are meant for the job
        signal.signal(number, signal.SIG_IGN)
    while block := os.read(0, _BLOCK_BYTES):
        while block:
            block = block[retry_while_full(functools.partial(os.write, 1, block)) :]
