"""Run a command once with a given seed and the probe, and gather what it leaves to compare."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mlptools import environment
from mlptools.console import complain
from mlptools.errors import LaunchError, MlptoolsError
from mlptools.launch.config import LaunchConfig
from mlptools.launch.job import run_command
from mlptools.launch.work import Command, Job, Observer, thread_defaults
from mlptools.reproduce import trace_files
from mlptools.reproduce.changed_files import MOST_ENTRIES, Snapshot
from mlptools.reproduce.logged_values import LoggedValues
from mlptools.reproduce.traces import Traces
from mlptools.series import filed_records
from mlptools.series.runs import as_a_run
from mlptools.series.transcript import add_filed_run
from mlptools.text import listing

OUTPUT_FILE = "output.txt"  # with all that a try prints and logs

_SITE = Path(__file__).absolute().parent / "probe" / "site"
_QUIET_SECONDS = 5
_SAMPLED_STEPS = 20  # of a job against itself, whose tries seldom part later; samples take most of a try's room


class Plan(NamedTuple):
    """The job to try, and how."""

    command: Command
    num_proc: int
    own_ranks: bool
    steps: int | None
    against: Command | None = None


class Try(NamedTuple):
    """What one run of the job has left."""

    seed: int
    log: LoggedValues
    traces: Traces

    @property
    def is_cut(self) -> bool:
        """Whether it was ended after the steps that were asked for."""
        return self.traces.is_cut

    @property
    def conditions(self) -> dict[str, Any]:
        """What the log states, and what the probe has added."""
        return self.traces.conditions | self.log.conditions

    @property
    def earlier_files(self) -> list[str]:
        """The files that it has read, and that had changed during an earlier try."""
        paths, here = sorted(self.traces.facts("read")), os.getcwd() + os.sep
        return [each.removeprefix(here) for each in paths]


class Tries:
    """Does a plan's tries one after the other, each in a new folder under `scratch`."""

    def __init__(self, plan: Plan, scratch: Path) -> None:
        self.plan, self._scratch = plan, scratch
        self.done: list[Try] = []
        self.changed_files: dict[str, str] = {}  # what has first happened to each
        self._has_seen_all_files = True
        self._starts: list[int] = []  # by the clock that stamps files

    def run(self, command: Command, seed: int) -> Try:
        """Run a command with its logs, output and fingerprints in a new folder. Raise MlptoolsError if it fails."""
        number = len(self.done) + 1
        (folder := self._scratch / f"try-{number}").mkdir()
        self._starts.append(folder.stat().st_ctime_ns)
        log = str(folder / OUTPUT_FILE)
        complain(f"try {number} of {2 if self.plan.against else 3}, with seed {seed} ({log})")
        job = Job(self._variables(folder), own_ranks=self.plan.own_ranks, is_trial=True, observer=_UntilCut(folder))
        before, failure = Snapshot.take(str(self._scratch)), None
        try:
            run_command(self.plan.num_proc, command, LaunchConfig(), as_a_run(job, log, seed))
        except _LeftBehind:
            pass
        except LaunchError as error:
            failure = str(error).partition("\n")[0]
        after = Snapshot.take(str(self._scratch))
        self.changed_files = after.changes_since(before) | self.changed_files
        self._has_seen_all_files &= after.is_whole
        traces = Traces(folder, self.plan.steps)
        self.done.append(done := Try(seed, _records_of(folder, traces.first_step_ms), traces))
        if failure and not done.is_cut:  # a launcher or a peer may take ranks that were ended early for failed ones
            which = "the other command" if command is self.plan.against else "the job"
            if any(path.name in failure for path in _moved_logs(folder)):
                failure += "; a try keeps its logs in a folder of its own, so the job cannot open them by name"
            reasons = "; ".join([failure, *self.harm(), f"its output is in {log}"])
            raise MlptoolsError(f"{which} failed, so there is nothing to compare: {reasons}")
        return done

    @property
    def has_ranks(self) -> bool:
        """Whether several ranks may have logged."""
        unknown = 2 if self.plan.own_ranks else 1
        return self.plan.num_proc > 1 or any(each.conditions.get("ranks", unknown) != 1 for each in self.done)

    def harm(self) -> Iterator[str]:
        """Name the files that the tries have changed, and those that one has taken over from another."""
        for event in ("changed", "deleted", "made"):
            if paths := [path for path, own in self.changed_files.items() if own == event]:
                yield f"in the working folder, the tries {event} {listing(paths)}"
        if not self._has_seen_all_files:
            yield f"the working folder is large, so changes were looked for only in its first {MOST_ENTRIES:,} files"
        for number, done in enumerate(self.done, 1):
            if done.earlier_files:
                yield f"try {number} read {listing(done.earlier_files, most=3)}, which an earlier try had written"

    def added_conditions(self) -> Iterator[str]:
        """Name what the tries were given that a plain start of the command would lack."""
        if self.plan.own_ranks:
            return
        added = [] if environment.read("PYTHONHASHSEED") else ["the hash seed PYTHONHASHSEED=0"]
        if threads := thread_defaults(self.plan.num_proc).get("OMP_NUM_THREADS"):
            added.append(f"OMP_NUM_THREADS={threads}")
        if added:
            yield f"the tries were given {listing(added)}, as under mlptools launch; set the same for any other start"

    def _variables(self, folder: Path) -> dict[str, str]:
        variables = {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_SITE), os.environ.get("PYTHONPATH")])),
            environment.TRACE: str(folder),
            environment.TRACE_LOG: environment.records_file(str(folder / OUTPUT_FILE)),
            environment.TRACE_STEPS: str(self.plan.steps or ""),
            environment.TRACE_SAMPLED_STEPS: "" if self.plan.against else str(_SAMPLED_STEPS),
            environment.TRACE_EARLIER: f"{self._starts[0]} {self._starts[-1]}",
        }
        if self.plan.own_ranks:  # these ranks should hash as they do when their launcher is used alone
            variables["PYTHONHASHSEED"] = environment.read("PYTHONHASHSEED") or "random"
        return variables


class _LeftBehind(Exception):
    """The ranks have done their steps, and what remains of the job does nothing but wait for them."""


class _UntilCut(Observer):
    """Stops a job that outlasts its ranks, as a parent does that waits for their results."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written, self._since = -1, 0.0

    def look(self) -> None:
        if not trace_files.marks(self._folder, "left"):
            return
        if (written := sum(path.stat().st_size for path in self._folder.glob("*.trace"))) != self._written:
            self._written, self._since = written, time.monotonic()
        elif time.monotonic() > self._since + _QUIET_SECONDS:
            raise _LeftBehind


def _records_of(folder: Path, first_step_ms: int | None) -> LoggedValues:
    """Read the records that a try has printed, or else those that it has only filed."""
    log = str(folder / OUTPUT_FILE)
    add_filed_run(log)
    filed_records.clear_up(log)
    logs = (LoggedValues(path, first_step_ms) for path in (folder / OUTPUT_FILE, *_moved_logs(folder)))
    return max(logs, key=lambda each: (bool(each.results), bool(each.seeds)))


def _moved_logs(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("logs/**/*") if path.is_file())
