"""Tell a live run's file from an earlier run's. A live run holds a lock, which ends with its process."""

import os
import sys


def open_for_appending(path: str, access: int = os.O_WRONLY) -> int:
    """Open or create a file, and return a descriptor that is none of the three standard ones."""
    opened = [os.open(path, access | os.O_APPEND | os.O_CREAT, 0o666)]
    while opened[-1] <= 2:  # the number of a closed stdout, whose handler would then write here too
        opened.append(os.dup(opened[-1]))
    for spare in opened[:-1]:
        os.close(spare)
    return opened[-1]


def lock(path: str) -> int:
    """Mark a file as live until the returned descriptor is closed. Raise BlockingIOError if it is live already."""
    descriptor = open_for_appending(path, os.O_RDWR)
    if sys.platform == "win32":
        return descriptor
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise
    except OSError:
        pass  # some cluster file systems have no locks
    return descriptor


def is_live(path: str) -> bool:
    """Return whether a run, in this process or another, is writing to the file."""
    try:
        if os.path.isfile(path):
            os.close(lock(path))
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
