"""Find a job's processes, with all that they have started, and stop them.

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
    group: int
    session: int


def read_about(pid: int | str, name: str) -> bytes:
    """Return one of the files that Linux keeps about a process, or nothing if it cannot be read."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""


def _running() -> Iterator[_Process]:
    for path in glob.glob("/proc/[0-9]*"):
        pid = int(os.path.basename(path))
        if (fields := read_about(pid, "stat").rpartition(b")")[2].split()) and fields[0] != b"Z":
            yield _Process(pid, *map(int, fields[1:4]))


def running_pids() -> list[int]:
    """Return the IDs of this machine's processes, without zombies."""
    return sorted(process.pid for process in _running())


def _has_mark(pid: int, mark: str) -> bool:
    return bool(mark) and mark.encode() in read_about(pid, "environ")


def marked(mark: str) -> list[int]:
    """Return the processes that were started with a job's mark in their variables, each ahead of its parent."""
    parents = {each.pid: each.parent for each in _running() if _has_mark(each.pid, mark)}

    def depth(pid: int) -> int:
        return 1 + depth(parents[pid]) if pid in parents else 0

    return sorted(parents, key=lambda pid: (-depth(pid), pid))


def described(pid: int) -> str:
    """Return a process's ID and the start of its command."""
    return f"{pid} ({os.fsdecode(read_about(pid, 'cmdline')).replace(chr(0), ' ').strip()[:80]})"


def with_open_file(descriptor: int, among: Collection[int]) -> list[int]:
    """Return those of some processes that have open what this process has open as `descriptor`."""

    def target(link: str) -> str | None:
        with contextlib.suppress(OSError):
            return os.readlink(link)
        return None

    wanted = target(f"/proc/self/fd/{descriptor}")
    return [pid for pid in sorted(among) if wanted and wanted in map(target, glob.glob(f"/proc/{pid}/fd/*"))]


class Family:
    """The processes of a job: its ranks, and all that they start.

    Each rank leads a session, or else they share the process `group` with their launcher. Variables with the `mark`
    tell the others, whose parent has ended.
    """

    def __init__(self, leaders: Collection[int], group: int = 0, mark: str = "") -> None:
        self.group = group
        self._leaders, self._sessions, self._mark = list(leaders), set(leaders), mark

    def add(self, leader: int) -> None:
        self._leaders.append(leader)
        self._sessions.add(leader)

    def members(self) -> set[int]:
        """Return the IDs of the processes that are still running."""
        return {each.pid for each in self._members()}

    def wait(self, seconds: float) -> None:
        """Wait until every member has ended, or the time is up."""
        deadline = time.monotonic() + seconds
        while self.members() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def stop(self, grace_seconds: float) -> None:
        """Send SIGTERM to the ranks' groups, which pass it on, and SIGKILL to all that outlast the grace."""
        deadline, told = time.monotonic() + grace_seconds, {self.group, *self._leaders}
        try:
            sharing = [each.pid for each in self._members() if each.group == self.group > 0]
            send(signal.SIGTERM, [*sharing, *(-leader for leader in self._leaders)])
            while (members := self._members()) and time.monotonic() < deadline:
                pids = {each.pid for each in members}
                orphaned = {each.group for each in members if each.parent not in pids} - told  # as under `timeout`
                send(signal.SIGTERM, [-group for group in orphaned])
                told |= orphaned
                time.sleep(_POLL_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        send(signal.SIGKILL, [*self.members(), *(-leader for leader in self._leaders)])

    @contextlib.contextmanager
    def stopped_if_orphaned(self, grace_seconds: float) -> Iterator[None]:
        """Keep a process that stops the family if this one is killed, which closes the pipe between the two."""
        arguments = map(str, (grace_seconds, self._mark, self.group, *self._leaders))
        command, quiet = [sys.executable, "-I", "-S", __file__, *arguments], subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ) as guard:
            try:
                yield
            finally:
                guard.kill()

    def _members(self) -> set[_Process]:
        processes = list(_running())
        members = {each for each in processes if _has_mark(each.pid, self._mark)}
        while True:
            pids = {each.pid for each in members}
            self._sessions |= pids & {each.session for each in members}  # as torchrun starts one for each rank
            found = {each for each in processes if each.session in self._sessions or each.parent in pids}
            if found <= members:
                return members
            members |= found


def send(number: int, pids: Collection[int]) -> None:
    """Send a signal to those of the processes, or with a minus the groups, that are still there."""
    for pid in filter(None, pids):  # a group outside this PID namespace reads as 0, which would be this process's
        with contextlib.suppress(OSError):
            os.kill(pid, number)


if __name__ == "__main__":
    sys.stdin.read()
    grace, mark, group, *leaders = sys.argv[1:]
    Family([int(leader) for leader in leaders], int(group), mark).stop(float(grace))
