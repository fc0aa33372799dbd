"""The launcher's hold on a job's output: one pipe, as under `2>&1 | tee`, and the process that copies from it."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from mlptools import messages
from mlptools.errors import MlptoolsError
from mlptools.launch import processes, tee_process
from mlptools.launch.tee_process import Request, State

_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[3:]; from {tee_process.__name__} import serve; serve(*map(int, sys.argv[1:3]))"
)
_MOST_RESTARTS = 10
_LONGEST_STEP_SECONDS = 1.0  # between two looks. After a longer one, the job was suspended or its terminal paused


class Tee:
    """Starts the copying process, talks to it, and replaces it if it is killed. The pipe stays open meanwhile."""

    def __init__(self, pipe: int, position: int, terminal: int, request: Request) -> None:
        self._pipe, self._position, self._terminal = pipe, position, terminal
        self._request, self._restarts, self._unanswered = request, 0, 0
        self._activity, self._silent_seconds, self._looked_at = 0, 0.0, time.monotonic()
        self._start()
        self.state()

    def state(self, **changes: Any) -> State:
        """Have all that the job has written copied, and return how things stand."""
        while True:
            try:
                self._connection.send(self._request._replace(**changes))
                self._unanswered += 1
                while self._unanswered:  # more than one, if Ctrl-C has ended an earlier wait
                    state: State = self._connection.recv()
                    self._unanswered = 0 if state.problem else self._unanswered - 1
            except (EOFError, OSError):
                self._restart()
                continue
            if state.problem:
                raise MlptoolsError(state.problem)
            return state

    def follow(self, file: str | None, is_running: Callable[[], bool], has_ended_well: Callable[[], bool]) -> None:
        """Copy a submitted job's output to its end, even if this process is killed."""
        self._request = self._request._replace(file=file, is_running=is_running, has_ended_well=has_ended_well)
        self.state()

    def keep_alive(self) -> None:
        if self._process.poll() is not None:
            self.state()

    def silent_seconds(self, is_running: bool = True) -> float:
        """Return how long the job has written nothing, as far as the calls to this method have seen."""
        activity, now = self.state().activity, time.monotonic()
        step = min(now - self._looked_at, _LONGEST_STEP_SECONDS)
        self._silent_seconds = self._silent_seconds + step if is_running and activity == self._activity else 0.0
        self._activity, self._looked_at = activity, now
        return self._silent_seconds

    def writers(self) -> list[int]:
        """Return the processes that hold the pipe open."""
        return processes.with_open_file(self._pipe, set(processes.running_pids()) - {os.getpid(), self._process.pid})

    def close(self) -> None:
        """Complete the transcript. Without one, the copying goes on by itself while something holds the pipe."""
        with self._connection:
            if self._request.transcript or self.state().is_closed:
                self.state(is_last=True)
                self._process.wait()

    def _start(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._unanswered = 0
        with theirs:
            handed = theirs.fileno(), self._position
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, handed), *sys.path],
                stdin=self._pipe,
                stdout=self._terminal,
                pass_fds=handed,
                start_new_session=True,
            )

    def _restart(self) -> None:
        self._connection.close()
        self._process.wait()
        self._restarts += 1
        if self._restarts > _MOST_RESTARTS:
            raise MlptoolsError("the process that copies the job's output ends again and again")
        messages.warn("the process that copied the job's output was killed; a new one goes on, and a line may be lost")
        self._start()


@contextlib.contextmanager
def copying(pipe: int, terminal: int, request: Request) -> Iterator[Tee]:
    """Copy from the reading end of a pipe, which is closed on leaving. By then the transcript is complete."""
    with open(pipe, "rb"), tempfile.TemporaryFile() as position:
        tee = Tee(pipe, position.fileno(), terminal, request)
        with contextlib.closing(tee):
            yield tee
