"""The process that copies a job's output to the terminal and to its transcript. It outlives a killed launcher."""

import contextlib
import functools
import math
import os
import select
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple, Protocol

from mlptools.errors import MlptoolsError
from mlptools.launch.full_disk import retry_while_full
from mlptools.records.follow import Tail
from mlptools.records.reader import BLOCK_BYTES

RESTART_LINE = b"mlptools: the job was queued again, and starts anew\n"  # in the output of a submitted job

_POLL_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 30.0
_ENDING_BYTES = 2**15
_PIPE, _TERMINAL = 0, 1


class Transcript(Protocol):
    """Where the output is kept. Only making and closing one may raise, and then MlptoolsError."""

    @property
    def filed_bytes(self) -> int: ...  # that the job has logged, whether or not it has printed them
    def add(self, block: bytes) -> None: ...
    def catch_up(self) -> None: ...
    def close(self, has_ended_well: bool = False) -> None: ...


class Request(NamedTuple):
    """What the launcher wants. It sends it whole each time, so that a new process can take over."""

    transcript: Callable[[], Transcript] | None
    is_only_copy: bool = False  # the terminal is a submitted job's file, and worth waiting for on a full disk
    file: str | None = None  # a submitted job's, in place of the pipe
    is_running: Callable[[], bool] | None = None  # these two tell of a submitted job, once the launcher is gone
    has_ended_well: Callable[[], bool] = bool
    remark: bytes = b""  # to add to the output
    is_last: bool = False


class State(NamedTuple):
    """The answer to the request, given once all that the job had written before it is copied."""

    activity: int = 0  # it changes whenever the job writes
    ending: bytes = b""  # the last few kilobytes of the output
    is_closed: bool = False  # nothing holds the pipe any more
    problem: str = ""


def serve(connection: int, position: int) -> None:
    """Copy until the job has ended. The offset of the file `position` counts the bytes, for a successor."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGABRT"):  # these are meant for the job
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    launcher = Connection(connection)
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            _Copying(launcher.recv(), position).run(launcher)
        except MlptoolsError as error:
            launcher.send(State(problem=str(error)))


class _Copying:
    def __init__(self, request: Request, position: int) -> None:
        self._request, self._position = request, position
        self._transcript = request.transcript() if request.transcript else None
        self._file: Tail | None = None
        self._full_disk_seconds = math.inf if request.is_only_copy else 0.0
        self._ending, self._is_closed = b"", False

    def run(self, launcher: Connection) -> None:
        try:
            while not self._handle_request():
                launcher.send(self._state())
                while not self._copy(_POLL_SECONDS, launcher):
                    pass
                self._request = launcher.recv()
        except (EOFError, ConnectionError):
            self._copy_until_the_job_ends()
        if self._transcript:
            self._transcript.close(not self._request.is_last and self._request.has_ended_well())
        launcher.send(self._state())

    def _handle_request(self) -> bool:
        """Copy what is there, and the remark. Return whether that was the last request."""
        if self._request.file and not self._file:
            self._file = Tail(self._request.file, os.lseek(self._position, 0, os.SEEK_CUR))
        self._drain()
        if self._request.remark:
            self._pass_on(self._request.remark)
        return self._request.is_last

    def _state(self) -> State:
        filed = self._transcript.filed_bytes if self._transcript else 0
        return State(os.lseek(self._position, 0, os.SEEK_CUR) + filed, self._ending, self._is_closed)

    def _copy_until_the_job_ends(self) -> None:
        pause = _POLL_SECONDS
        while self._request.is_running() if self._request.is_running else not self._is_closed:
            pause = min(pause * 1.2, _LONGEST_PAUSE_SECONDS) if self._file else _POLL_SECONDS  # to spare Slurm
            deadline = time.monotonic() + pause
            while time.monotonic() < deadline:
                self._copy(_POLL_SECONDS)
        self._drain()

    def _copy(self, timeout: float, *launcher: Connection) -> bool:
        """Copy a block, or else wait a moment for one. Return whether the launcher has a new request."""
        has_copied = self._copy_block()
        sources: list[Connection | int] = [*launcher] if self._is_closed else [*launcher, _PIPE]
        ready = select.select(sources, [], [], 0 if has_copied else timeout)[0]
        if self._transcript and not has_copied and _PIPE not in ready:
            self._transcript.catch_up()
        return any(each in ready for each in launcher)

    def _drain(self) -> None:
        while self._copy_block() == BLOCK_BYTES:  # a pipe holds less
            pass

    def _copy_block(self) -> int:
        block = self._file.read() if self._file else b""
        if not block and select.select([_PIPE], [], [], 0)[0]:
            with contextlib.suppress(BlockingIOError):  # a named pipe has just got a new writer
                block = os.read(_PIPE, BLOCK_BYTES)
                self._is_closed = not block
        if block:
            self._pass_on(block)
            os.lseek(self._position, len(block), os.SEEK_CUR)
        return len(block)

    def _pass_on(self, block: bytes) -> None:
        if self._transcript:
            self._transcript.add(block)
        self._ending = (self._ending + block[-_ENDING_BYTES:])[-_ENDING_BYTES:]
        with contextlib.suppress(OSError):  # the run goes on without its terminal
            while block:
                try:
                    write = functools.partial(os.write, _TERMINAL, block)
                    block = block[retry_while_full(write, self._full_disk_seconds) :]
                except BlockingIOError:  # ssh leaves a terminal so
                    select.select([], [_TERMINAL], [])
