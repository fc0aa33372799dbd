"""How far a run has come, and how long each further evaluation takes to reach."""

import itertools
import math
import statistics
from typing import Any

from msgspec import Struct

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.plan.evaluations import evaluations_at
from mlptools.runlog.keys import PROGRESS_UNITS
from mlptools.runlog.model import RunLog
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.convergence import ReferenceRuns, progress_field
from mlptools.text import is_number, is_size

_MOST_EPOCHS = 10_000  # an epoch_num beyond this counts samples or tokens
_LATE_FIRST_EVALUATION = 0.4  # of the reference's progress; one this late follows some that were skipped


class Mark(Struct, frozen=True):
    """A progress that the run had made at a time, in minutes since run_start."""

    progress: float
    minutes: float


class Course(Struct, frozen=True):
    """A run's latest mark, and the evaluations to come: one every `interval` of progress, from `next_progress` on."""

    latest: Mark
    unit: str
    is_in_reference_unit: bool
    next_progress: float
    interval: float
    minutes_per_unit: float
    is_pace_measured: bool  # between two evaluations, and not worked out from the run's start

    def minutes_at(self, progress: float) -> float:
        return self.latest.minutes + (progress - self.latest.progress) * self.minutes_per_unit


def amount(value: Any) -> float | None:
    """Return a logged value if it is a number above zero, of a size that a count can have."""
    return value if is_number(value) and 1e-9 < value < 1e18 else None


def course_of(log: ExaminedLog, start_ms: float, reference: ReferenceRuns | None) -> Course | None:
    """Return a run's course by its evaluations, or before the first by its blocks. It is None until it shows a pace."""
    run, benchmark = log.run, benchmark_named(log.benchmark)
    counted = progress_field(log.ruleset, log.benchmark or "")
    evaluations = (
        [] if benchmark.evaluates_offline else log.records.all(log.target.key if log.target else "eval_accuracy")
    )
    for field in dict.fromkeys([counted, *PROGRESS_UNITS]):
        if marks := _rising([(each.meta(field), each.time_ms) for each in evaluations], start_ms):
            break
    has_evaluated = bool(marks)
    if not has_evaluated:
        field, marks = "samples_count", _rising(_samples_after_blocks(run), start_ms)
    if not marks and benchmark.evaluates_offline:  # its one block lasts until training ends
        steps = run.records.all("tracked_stats")
        marks = _rising([(each.meta(field), each.time_ms) for each in steps], start_ms)
    if not marks:
        return None

    latest, batch_size = marks[-1], amount(run.settings.get("global_batch_size"))
    # Some references count samples under the name of epochs.
    counts_samples = counted == "samples_count" or bool(reference and reference.median > _MOST_EPOCHS)
    is_comparable = field == counted or (counts_samples and field == "samples_count")
    if reference and latest.progress * _MOST_EPOCHS < reference.median:
        is_comparable = False  # true epochs, beside a reference in samples
    unit = field if field == "epoch_num" and latest.progress > _MOST_EPOCHS else PROGRESS_UNITS[field]
    pairs = list(itertools.pairwise(marks))
    schedule = None
    if field == "samples_count" and log.division == "closed" and batch_size and is_size(batch_size):
        schedule = evaluations_at(log.ruleset, log.benchmark or "", int(batch_size))
    if pairs and has_evaluated:
        interval = statistics.median_low(later.progress - earlier.progress for earlier, later in pairs)
    elif schedule:
        interval = schedule.interval
    elif reference and is_comparable and (not has_evaluated or _is_late(latest, reference)):
        interval = reference.interval or marks[0].progress
    else:
        interval = marks[0].progress

    if pairs:
        pace = statistics.median((b.minutes - a.minutes) / (b.progress - a.progress) for a, b in pairs)
    elif has_evaluated:
        training, pause = _first_stretch(run, start_ms, latest)
        pace = training / latest.progress + pause / interval
    else:
        pace = latest.minutes / latest.progress
    if benchmark.evaluates_offline:  # any checkpoint that is not evaluated yet may have reached the target
        evaluated = [amount(each.meta(field)) or 0 for each in log.records.all("eval_accuracy")]
        following = schedule.following(max(evaluated, default=0)) if schedule else interval
    else:
        following = latest.progress + interval if has_evaluated else math.ceil(latest.progress / interval) * interval
    return Course(latest, unit, is_comparable, following, interval, pace, bool(pairs) and has_evaluated)


def _is_late(first: Mark, reference: ReferenceRuns) -> bool:
    return first.progress > _LATE_FIRST_EVALUATION * reference.median


def _rising(points: list[tuple[Any, float]], start_ms: float) -> list[Mark]:
    """Return the points at which both progress and time move on. Progress that falls back starts the list again."""
    marks: list[Mark] = []
    for value, time_ms in points:
        progress, minutes = amount(value), amount((time_ms - start_ms) / 60_000)
        if progress is None or minutes is None:
            continue
        if marks and progress < marks[-1].progress:
            marks.clear()
        if not marks or (progress > marks[-1].progress and minutes > marks[-1].minutes):
            marks.append(Mark(progress, minutes))
    return marks


def _samples_after_blocks(run: RunLog) -> list[tuple[Any, float]]:
    """Return the running count at the end of each block. Counts that do not rise are the blocks' sizes."""
    first = run.records.first("block_stop")
    # Where a block's stop repeats the count at its start, the next start is the first to give the new count.
    key = "block_start" if first and first.meta("samples_count") == 0 else "block_stop"
    stops = [each for each in run.records.all(key) if amount(each.meta("samples_count"))]
    counts = [each.meta("samples_count") for each in stops]
    if any(later <= earlier for earlier, later in itertools.pairwise(counts)):
        counts = list(itertools.accumulate(counts))
    return [(count, stop.time_ms) for count, stop in zip(counts, stops, strict=True)]


def _first_stretch(run: RunLog, start_ms: float, evaluation: Mark) -> tuple[float, float]:
    """Return the minutes of training before the only evaluation, and those for which it held training up."""

    def last_before_it(key: str) -> float | None:
        times = ((each.time_ms - start_ms) / 60_000 for each in run.records.all(key))
        return max((minutes for minutes in times if 0 < minutes <= evaluation.minutes), default=None)

    trained = last_before_it("eval_start") or last_before_it("block_stop") or evaluation.minutes
    # Where an evaluation runs beside training, the next epoch starts before its accuracy is logged.
    resumed = last_before_it("epoch_start") or 0
    return trained, (resumed if resumed >= trained else evaluation.minutes) - trained
