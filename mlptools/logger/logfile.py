"""Append records to the log file, whatever happens to it."""

import contextlib
import os
import shutil
import stat
from typing import Any

from mlptools import environment, messages
from mlptools.distributed.ranks import current_group
from mlptools.errors import os_reason
from mlptools.records import locks
from mlptools.records.recent import RecentRecords

_LARGEST_BACKLOG = 64 * 2**20


class LogFile:
    """The log file, which is opened at the first record. Each record is one unbuffered, appending write.

    So it survives SIGKILL, cannot be torn by other ranks, and is not written again by a forked child.
    What cannot be written is kept, and tried again with the next record.
    """

    def __init__(self, recent: RecentRecords) -> None:
        self._recent = recent
        self._path: str | None = None
        self._descriptor: int | None = None
        self._status: os.stat_result | None = None  # of the open file, while its name is being watched
        self._run_lock: int | None = None
        self._has_asked_for_lock = False
        self._backlog = bytearray()
        self._has_complained = False
        self._other_outputs: list[Any] | None = None  # which were last compared with the open file
        self._is_written_by_others = False

    @property
    def path(self) -> str:
        return self._path or os.path.abspath(environment.log_path())

    def switch_to(self, path: str | None, run_lock: int | None = None) -> None:
        """Send the next records to `path`, or with None to $COMPLIANCE_FILE. `run_lock` is a lock on that file."""
        self._close()
        self.unlock()
        self._path, self._has_complained, self._backlog = path, False, bytearray()
        self._run_lock, self._has_asked_for_lock = run_lock, run_lock is not None

    def mark_live(self) -> None:
        """Keep other jobs from taking the file for an earlier run's, until `unlock` or the end of the process."""
        if not self._has_asked_for_lock:
            self._has_asked_for_lock = True
            if _leads_the_run() and os.path.isfile(self.path):
                with contextlib.suppress(OSError):
                    self._run_lock = locks.lock(self.path)

    def unlock(self) -> None:
        if self._run_lock is not None:
            os.close(self._run_lock)
        self._run_lock, self._has_asked_for_lock = None, False

    def after_fork(self) -> None:
        """Let go of what is the parent's: a child that outlives it must not keep the file live."""
        self.unlock()
        self._backlog, self._has_asked_for_lock = bytearray(), True

    def write(self, text: str, other_outputs: list[Any]) -> None:
        """Append a line, unless one of the other outputs that get it leads to this file."""
        data, self._backlog = self._backlog, bytearray()  # taken, as a signal handler may log meanwhile
        if len(data) < _LARGEST_BACKLOG:
            data += f"{text}\n".encode(errors="replace")
        try:
            self._follow_name()
            if self._descriptor is None:
                self._descriptor = self._open()
            if other_outputs != self._other_outputs:
                self._other_outputs = other_outputs
                self._is_written_by_others = any(leads_to(each, self._descriptor) for each in other_outputs)
            if self._is_written_by_others:
                return
            while data:
                del data[: os.write(self._descriptor, data)]
        except OSError as error:
            data += self._backlog
            self._backlog = data
            if not (self._has_complained or environment.is_launchers_copy(self.path)):  # a container may not see it
                self._has_complained = True
                messages.warn(f"cannot write to {self.path}: {os_reason(error)}. Records still go to stdout")

    def _open(self) -> int:
        is_first, path = self._path is None, self.path
        self._path = path
        if is_first and _leads_the_run() and os.path.isfile(path):
            self._warn_of_another_run()
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        descriptor = locks.open_for_appending(path)
        self._status = status if stat.S_ISREG((status := os.fstat(descriptor)).st_mode) else None
        return descriptor

    def _warn_of_another_run(self) -> None:
        from mlptools.records import files  # and with it the reader, which a new file does not need

        if locks.is_live(path := self.path):
            messages.warn(f"another job is writing to {path}; give each job a COMPLIANCE_FILE of its own")
        elif files.holds_a_suspended_run(path):
            messages.info(f"{path} holds a suspended run, to which these records are added")
        elif files.holds_a_run(path, self._recent.since_ms) and not environment.is_launchers_copy(path):
            messages.warn(f"{path} already holds a run; this one is appended, and two runs in a file fail")

    def _close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = self._status = self._other_outputs = None

    def _follow_name(self) -> None:
        """Notice a file that was deleted, replaced or emptied since the last record."""
        if (before := self._status) is None:
            return
        try:
            now = os.stat(self.path)
        except FileNotFoundError:
            now = None
        except OSError:
            return  # the name cannot be looked up, and the descriptor may still be good
        if now is None or not os.path.samestat(now, before):
            self._move_to_new_file("was deleted or moved" if now is None else "was replaced")
            return
        self._status = now
        if now.st_size < before.st_size and self._run_lock is not None:
            messages.warn(f"{self.path} was cut short during the run; stdout has the records that it lost")

    def _move_to_new_file(self, event: str) -> None:
        if self._run_lock is None:
            if _leads_the_run():
                messages.warn(f"{self.path} {event}; the next records go to the file that has its name")
            self._close()
            return
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        try:
            new_lock = locks.lock(self.path)
        except BlockingIOError:
            self._status = None
            messages.warn(f"{self.path} {event} by another job's log; this run goes on in its old file, and on stdout")
            return
        old_lock, self._run_lock = self._run_lock, new_lock
        self._close()
        with open(old_lock, "rb") as old, open(new_lock, "ab", closefd=False) as new:
            if is_restored := not new.tell():
                old.seek(0)
                shutil.copyfileobj(old, new)
        outcome = "it is written again, whole" if is_restored else "the next records go to the new file"
        messages.warn(f"{self.path} {event} during the run; {outcome}")


def leads_to(output: Any, file: int | str) -> bool:
    """Tell whether a stream, or a file's name, leads to the file that has this descriptor or name."""
    with contextlib.suppress(OSError, ValueError, AttributeError):  # it is closed, or is no file
        return os.path.samestat(os.stat(output if isinstance(output, str) else output.fileno()), os.stat(file))
    return False


def _leads_the_run() -> bool:
    """Return whether this is rank 0 itself, and not a worker that an open Run has started."""
    return current_group().rank == 0 and environment.RUN_SEED not in os.environ
