"""Stop a job's processes, with all that they have started.

This file is also run as a program, by its path, so it imports only the standard library.
"""

import contextlib
import glob
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

_POLL_SECONDS = 0.05


class _Process(NamedTuple):
    pid: int
    parent: int
    session: int


def _running() -> Iterator[_Process]:
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            state, parent, _, session, *_ = file.read().rpartition(b")")[2].split()
            if state != b"Z":
                yield _Process(int(path.split("/")[2]), int(parent), int(session))


def is_running(pid: int) -> bool:
    """Return whether a process exists and is no zombie."""
    return any(process.pid == pid for process in _running())


class Family:
    """The processes in some leaders' sessions, and in sessions that those start, as torchrun does for each rank."""

    def __init__(self, leaders: Collection[int]) -> None:
        self._leaders, self._sessions = leaders, set(leaders)

    def members(self) -> set[int]:
        """Return the IDs of the processes that are still running."""
        processes = list(_running())
        while True:
            members = {each.pid for each in processes if each.session in self._sessions}
            started = {each.session for each in processes if each.parent in members} - self._sessions
            if not started:
                return members
            self._sessions |= started

    def wait(self, seconds: float) -> None:
        """Wait until every member has ended, or the time is up."""
        deadline = time.monotonic() + seconds
        while self.members() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def stop(self, grace_seconds: float) -> None:
        """Send SIGTERM to the leaders' groups, which pass it on, and SIGKILL to all that outlast the grace."""
        self.members()  # before parents end, and their children cannot be traced
        try:
            self._signal_groups(signal.SIGTERM)
            self.wait(grace_seconds)
        finally:
            for pid in self.members():
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            self._signal_groups(signal.SIGKILL)

    def _signal_groups(self, number: int) -> None:
        for leader in self._leaders:
            with contextlib.suppress(OSError):
                os.killpg(leader, number)


@contextlib.contextmanager
def stopped_if_orphaned(leaders: Collection[int], grace_seconds: float) -> Iterator[None]:
    """Keep a process that stops the leaders' family if this one is killed, which closes the pipe between the two."""
    command = [sys.executable, "-I", "-S", __file__, str(grace_seconds), *map(str, leaders)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as guard:
        try:
            yield
        finally:
            guard.kill()


if __name__ == "__main__":
    sys.stdin.read()
    Family([int(leader) for leader in sys.argv[2:]]).stop(float(sys.argv[1]))
