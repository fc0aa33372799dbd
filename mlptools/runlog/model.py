"""RunLog: what one log says about its run."""

import bisect
import contextlib
import itertools
import math
import os
from functools import cached_property
from typing import Any

from msgspec import Struct

from mlptools.errors import CheckError
from mlptools.records.keys import ACCURACY_KEYS, INTERRUPTED_BY, PROGRESS_UNITS, SUSPENDED, TIMELINE_KEYS
from mlptools.records.reader import StrPath, read_blocks
from mlptools.records.record import TRACKED_STATS, Record
from mlptools.records.scanner import Scanner
from mlptools.runlog.index import RecordIndex
from mlptools.runlog.steps import evaluation_step_starts, statistic
from mlptools.text import is_number

_NOT_SETTINGS = {*TIMELINE_KEYS, *ACCURACY_KEYS, "seed", "cache_clear", "status", TRACKED_STATS}
_SUMMARY = (
    "submission",
    "settings",
    "seeds",
    "date_ms",
    "last_ms",
    "init",
    "clock",
    "status",
    "interrupted_by",
    "is_suspended",
)
_TIMELINE = ("blocks", "evaluation_spans", "progress_unit", "evaluations", "step_seconds")


class Span(Struct, frozen=True, gc=False):
    """An interval in milliseconds since 1970. `stop_ms` is None if the log does not show its end."""

    start_ms: float
    stop_ms: float | None

    @property
    def minutes(self) -> float | None:
        minutes = math.nan if self.stop_ms is None else (self.stop_ms - self.start_ms) / 60 / 1000
        return minutes if math.isfinite(minutes) else None


class Evaluation(Struct, frozen=True, gc=False):
    """One logged accuracy. `progress` is in the run's `progress_unit`; `metric` names it where there are several."""

    value: Any
    progress: float | None
    time_ms: float
    line: int
    metric: str | None


class RunLog:
    """A run as its log tells it. Nothing here depends on a round's rules, and what the log does not say is None."""

    def __init__(self, path: str, records: RecordIndex) -> None:
        self.path = path
        self.records = records

    def __repr__(self) -> str:
        return f"<RunLog of {self.benchmark or 'an unknown benchmark'} in {self.path}>"

    @property
    def benchmark(self) -> str | None:
        """The value of submission_benchmark."""
        return _text(self.submission.get("benchmark"))

    @property
    def division(self) -> str | None:
        """The value of submission_division."""
        return _text(self.submission.get("division"))

    @cached_property
    def submission(self) -> dict[str, Any]:
        """The first value of each submission_* key, by the rest of its name, such as "org"."""
        keys = [key for key in self.records.by_key if key.startswith("submission_")]
        return {key.removeprefix("submission_"): self.records.value(key) for key in keys}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The hyperparameters and other facts, which are the keys whose records all have one value."""
        return {
            key: records[0].value
            for key, records in self.records.by_key.items()
            if key not in _NOT_SETTINGS
            and not key.startswith("submission_")
            and records[0].value is not None
            and all(record.value == records[0].value for record in records[1:])
        }

    @cached_property
    def seeds(self) -> list[Any]:
        """The logged seeds, of which some runs have one for each rank."""
        return [record.value for record in self.records.all("seed")]

    @cached_property
    def date_ms(self) -> float | None:
        """The time of the first record that has a believable one."""
        return self.records.date_ms

    @cached_property
    def last_ms(self) -> float | None:
        """The time of the last record."""
        return self.records.last.time_ms if self.records.last else None

    @cached_property
    def init(self) -> Span | None:
        """From the earliest init_start to init_stop."""
        starts, stop = self.records.all("init_start"), self.records.first("init_stop")
        return Span(min(each.time_ms for each in starts), stop.time_ms if stop else None) if starts else None

    @cached_property
    def clock_records(self) -> tuple[Record, Record] | None:
        """The run_start and run_stop that the official score uses."""
        latest = {}
        for record in self.records.in_order("run_start", "run_stop"):
            latest[record.key] = record
            if len(latest) == 2:
                return latest["run_start"], latest["run_stop"]
        return None

    @cached_property
    def clock(self) -> Span | None:
        """From run_start to run_stop."""
        if pair := self.clock_records:
            return Span(pair[0].time_ms, pair[1].time_ms)
        return Span(start.time_ms, None) if (start := self.records.first("run_start")) else None

    @property
    def minutes(self) -> float | None:
        """The time to train."""
        return self.clock.minutes if self.clock else None

    @cached_property
    def status(self) -> Any:
        """The status of run_stop: "" if that gives none, and None without a run_stop."""
        return None if self._stop is None else "" if self._stop.meta("status") is None else self._stop.meta("status")

    @cached_property
    def interrupted_by(self) -> Any:
        """The signal or exception that ended the run, where mlptools logged it."""
        return self._stop.meta(INTERRUPTED_BY) if self._stop else None

    @property
    def is_finished(self) -> bool:
        """Whether the run ended by its own choice, which one that gave up short of the target did too."""
        return self.status is not None and not self.interrupted_by

    @cached_property
    def is_suspended(self) -> bool:
        """Whether the run was left with `run.suspend()`, and has not been stopped since."""
        return self.records.first(SUSPENDED) is not None and self.status is None

    @cached_property
    def blocks(self) -> list[Span]:
        """The stretches of training: the log's blocks, or else its epochs."""
        return self._spans("block") or self._spans("epoch")

    @cached_property
    def evaluation_spans(self) -> list[Span]:
        """From each eval_start to its eval_stop, or without those, from each evaluation's first step to its result."""
        return self._spans("eval") or self._spans_of_evaluation_steps()

    @cached_property
    def progress_unit(self) -> str | None:
        """What the evaluations count: "samples", "epochs" or "steps"."""
        return PROGRESS_UNITS.get(self._progress_field)

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        """Each accuracy, in the log's order."""
        return [
            Evaluation(each.value, _number(each.meta(self._progress_field)), each.time_ms, each.line, _metric(each))
            for each in self._accuracy_records
        ]

    @cached_property
    def step_seconds(self) -> list[float]:
        """The training step times that tracked_stats records hold."""
        return list(filter(None, (statistic(each, "train_step_time") for each in self.records.all(TRACKED_STATS))))

    def detach(self, with_timeline: bool) -> None:
        """Work out the attributes and let go of the records, so that thousands of runs take little memory.

        Without `with_timeline`, the blocks and evaluations are dropped too, and read as empty.
        """
        kept = {name: getattr(self, name) for name in (*_SUMMARY, *(_TIMELINE if with_timeline else ()))}
        self.__dict__ = kept | {"path": self.path, "records": _NO_RECORDS}

    @property
    def _stop(self) -> Record | None:
        return self.clock_records[1] if self.clock_records else self.records.first("run_stop")

    @property
    def _accuracy_records(self) -> list[Record]:
        return next(filter(None, map(self.records.all, ACCURACY_KEYS)), [])

    @cached_property
    def _progress_field(self) -> str:
        ends = self._accuracy_records[:1] + self._accuracy_records[-1:]
        return next((name for name in PROGRESS_UNITS if any(is_number(each.meta(name)) for each in ends)), "")

    def _spans(self, interval: str) -> list[Span]:
        """Pair each end with the latest start, or an epoch's with the one before if only that has its number.

        Any other start that another follows has no end.
        """
        spans: list[Span] = []
        numbers: list[Any] = []
        for record in self.records.in_order(f"{interval}_start", f"{interval}_stop"):
            number = record.meta("epoch_num") if interval == "epoch" else None
            if record.key.endswith("_start"):
                spans.append(Span(record.time_ms, None))
                numbers.append(number)
            elif spans:
                is_late = len(spans) > 1 and spans[-2].stop_ms is None and numbers[-2] == number != numbers[-1]
                if spans[index := -2 if is_late else -1].stop_ms is None:
                    spans[index] = Span(spans[index].start_ms, record.time_ms)
        return spans

    def _spans_of_evaluation_steps(self) -> list[Span]:
        steps = evaluation_step_starts(self.records)
        ends = [self.clock.start_ms, *(each.time_ms for each in self.evaluations)] if self.clock and steps else []
        firsts = ((bisect.bisect_left(steps, previous), end) for previous, end in itertools.pairwise(ends))
        return [Span(steps[first], end) for first, end in firsts if first < len(steps) and steps[first] < end]


_NO_RECORDS = RecordIndex()


def read_run(path: StrPath) -> RunLog:
    """Read what a log, plain or gzipped, says about its run. Raise CheckError if the file cannot be read."""
    run = RunLog(os.fspath(path), RecordIndex())
    try:
        _fill(run)
    except CheckError as error:
        raise CheckError(f"{run.path}: {error}") from None
    return run


def read_what_is_there(path: str) -> RunLog:
    """Read as much of a regular file as can be read. Any other path gives a run without records."""
    run = RunLog(path, RecordIndex())
    if os.path.isfile(path):
        with contextlib.suppress(CheckError):
            _fill(run)
    return run


def _fill(run: RunLog) -> None:
    scanner = Scanner(encoding="utf-8")
    for block in read_blocks(run.path):
        run.records.add(scanner.feed(block))
    run.records.add(scanner.close())


def _metric(record: Record) -> str | None:
    return _text(record.meta("metric"))


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _number(value: Any) -> float | None:
    return value if is_number(value) and math.isfinite(value) else None
