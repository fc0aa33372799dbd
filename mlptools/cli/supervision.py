"""Check a launched run as it goes."""

import contextlib
import time

from mlptools.check.findings import Finding
from mlptools.check.log import LogChecker
from mlptools.check.options import CheckOptions
from mlptools.cli import complain, write_all
from mlptools.errors import CheckError, DoomedRunError, MlptoolsError
from mlptools.launch.tail import Tail
from mlptools.report import terminal
from mlptools.report.text import checks

_PAUSE_SECONDS = 0.2
_LINGER_SECONDS = 1.0  # a job that is just ending is left to end by itself


class Supervisor:
    """Called again and again while a job runs, it shows each error in the log as soon as that is certain."""

    def __init__(self, log: str, options: CheckOptions, fails_fast: bool) -> None:
        self._log, self._options, self._fails_fast = log, options, fails_fast
        self._tail, self._generation = Tail(log), 0
        self._checker = LogChecker(log, options)
        self._shown: set[tuple[str, str | None]] = set()
        self._first_error: tuple[float, Finding] | None = None
        self._next_look = 0.0

    def __call__(self) -> None:
        """Raise DoomedRunError to stop the job. One that has logged run_stop is left to save its work."""
        if time.monotonic() < self._next_look:
            return
        try:
            self._look()
        except CheckError as error:
            complain(f"{self._log} cannot be checked as it goes: {error}")
            self._next_look = float("inf")
            return
        if self._fails_fast and self._first_error and not self._checker.records.first("run_stop"):
            since, finding = self._first_error
            if time.monotonic() - since > _LINGER_SECONDS:
                raise DoomedRunError(finding.message)

    def close(self) -> None:
        self._tail.close()

    def _look(self) -> None:
        before, deadline = self._state(), time.monotonic() + _PAUSE_SECONDS
        while time.monotonic() < deadline and (block := self._tail.read()):
            if self._generation != self._tail.generation:
                self._generation, self._checker = self._tail.generation, LogChecker(self._log, self._options)
                self._shown, self._first_error = set(), None
            self._checker.feed(block)
        self._next_look = deadline
        if self._state() != before and not self._checker.records.first("run_stop"):  # then the verdict follows
            for finding in self._checker.so_far():
                if finding.severity == "error" and (finding.rule, finding.key) not in self._shown:
                    self._show(finding)

    def _state(self) -> object:
        return self._checker.records.last, self._checker.records.flaw_counts.total()

    def _show(self, finding: Finding) -> None:
        self._shown.add((finding.rule, finding.key))
        self._first_error = self._first_error or (time.monotonic(), finding)
        with contextlib.suppress(MlptoolsError):  # the run goes on without standard output
            write_all(f"{line}\n" for line in checks.finding_lines(finding, terminal.painter()))
