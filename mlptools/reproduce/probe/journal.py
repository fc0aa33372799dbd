"""One process's account of a try: its steps, its warm-up, and when it has done enough."""

import contextlib
import functools
import os
import sys
import time
from pathlib import Path
from typing import Any

from mlptools import environment
from mlptools.reproduce.trace_files import CLOCK_FILE, Fact, Writer, mark, marks

_WAIT_SECONDS = 20


class Journal:
    """Counts the steps, and writes what the probe sees. Only rank 0 may log, so it tells the others of its warm-up."""

    def __init__(self) -> None:
        self.folder = Path(environment.read(environment.TRACE))
        self.writer = Writer(self.folder)
        self.steps = 0  # that are finished, with those of the warm-up
        self._warm_up: int | None = None
        self._facts: set[str] = set()

    def note(self, kind: Fact, value: Any = None) -> None:
        """Write a fact, unless it is written already."""
        if (text := repr((kind, value))) not in self._facts:
            self._facts.add(text)
            self.writer.write(self.steps, kind, value)

    def note_init_start(self) -> None:
        mark(self.folder, "init_start")

    def note_run_start(self) -> None:
        if self._warm_up is None:
            self._warm_up = self.steps
            self.note("run_start")
            mark(self.folder, "run_start", self.steps)
            with contextlib.suppress(FileExistsError):
                (self.folder / CLOCK_FILE).mkdir()

    def note_training(self) -> None:
        """Note the time of the first step, which tells a log's settings from its results where it has no run_start."""
        if not self.steps:
            mark(self.folder, "training", time.time_ns() // 10**6)

    def steps_on_clock(self) -> int:
        """Return the steps since run_start. A job that has not logged init_start is taken to have no warm-up."""
        if (warm_up := self._steps_of_warm_up()) is not None:
            return self.steps - warm_up
        return 0 if self.is_warming_up() else self.steps

    def is_warming_up(self) -> bool:
        return self._steps_of_warm_up() is None and bool(marks(self.folder, "init_start"))

    def has_just_warmed_up(self) -> bool:
        """Tell whether the run has started, and has not finished a step since."""
        return self.steps == self._steps_of_warm_up()

    def wants_samples(self) -> bool:
        most = environment.read(environment.TRACE_SAMPLED_STEPS)
        return not most or self.steps_on_clock() < int(most)

    def end_if_done(self, ranks: int) -> None:
        """End the process if it has done the steps that were asked for. It waits a while for the other ranks."""
        if not (most := environment.read(environment.TRACE_STEPS)) or self.steps_on_clock() < int(most):
            return
        if self._steps_of_warm_up() is None and "mlperf_logging" in sys.modules:
            self.note("may_be_warm_up")
        mark(self.folder, "ended")
        deadline = time.monotonic() + _WAIT_SECONDS
        while len(marks(self.folder, "ended")) < ranks and time.monotonic() < deadline:
            time.sleep(0.02)
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        mark(self.folder, "left")
        os._exit(0)  # past the script's handlers, which might save a checkpoint that the next try would resume

    def _steps_of_warm_up(self) -> int | None:
        return next(iter(marks(self.folder, "run_start")), None) if self._warm_up is None else self._warm_up


def journal() -> Journal:
    """Return this process's journal. A forked child has its own."""
    return _journal_of(os.getpid())


@functools.cache
def _journal_of(pid: int) -> Journal:
    return Journal()
