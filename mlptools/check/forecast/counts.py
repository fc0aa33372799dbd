"""Read how far a run had come at which times, from each kind of record that shows it."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.forecast.rate import Stretch
from mlptools.records.keys import PROGRESS_UNITS, RESUMED
from mlptools.records.record import Record
from mlptools.runlog.intervals import Interval, Timeline, pauses
from mlptools.runlog.model import RunLog
from mlptools.runlog.steps import amount, statistic, training_steps
from mlptools.spec.benchmarks import benchmark_named

SAMPLES = "samples_count"

Points = list[tuple[Any, float]]  # each a progress as it was logged, and its time


class Count(Struct, frozen=True, gc=False):
    """The progress that a run had made at a time, in milliseconds since 1970."""

    progress: float
    time_ms: float


class Counts(Struct, frozen=True, kw_only=True):
    """What a log shows of its progress, all in the unit of one field of the metadata."""

    field: str
    samples_in_one: float | None
    origin: Count  # where training began
    latest: Count
    first_block: float | None  # the progress at its end
    evaluations: list[Count]  # on the clock
    pauses: list[Interval]
    stretches: list[Stretch]  # of training alone, from the kind of record that gives the most of them


def read_counts(log: ExaminedLog, preferred_field: str, prefers_epochs: bool) -> Counts | None:
    """Return a started run's counts, or None if it has none yet.

    They are in the unit of its evaluations. Before the first, they are in samples, unless epochs are preferred.
    """
    run, is_offline = log.run, benchmark_named(log.benchmark).evaluates_offline
    stop_ms = -math.inf if is_offline else (run.clock and run.clock.stop_ms) or math.inf
    accuracies = log.records.all(log.target.key if log.target else "eval_accuracy")
    accuracies = [each for each in accuracies if each.time_ms <= stop_ms]  # later ones say nothing of the pace
    begun = [] if is_offline or accuracies else log.records.all("eval_start")
    field, samples_in_one = _unit(run, accuracies or begun, preferred_field, prefers_epochs)
    steps, paused = training_steps(log.records), [] if is_offline else pauses(run)
    origin, timeline = _origin(run, [*steps[:1], *accuracies[:1]], samples_in_one), Timeline(paused)
    batch_size = amount(run.settings.get("global_batch_size"))

    def from_samples(points: Points) -> list[Count]:
        if not samples_in_one or samples_in_one == 1:
            return _rising(points if samples_in_one else [], origin)
        return _rising([((amount(samples) or 0) / samples_in_one, time_ms) for samples, time_ms in points], origin)

    evaluations = _rising(_logged(accuracies, field), origin)
    blocks = from_samples(_samples_after_blocks(run, batch_size)) or _rising(_logged(begun, field), origin)
    stepped, worked_out = from_samples(_samples_after_steps(run, steps)), []
    if batch_size and samples_in_one and not stepped:
        start = Count(origin.progress * samples_in_one, origin.time_ms)
        worked_out = from_samples(_samples_by_step_times(steps, batch_size, start, timeline))
    logged = evaluations, blocks, stepped
    stretches = max((_stretches([origin, *counts], timeline) for counts in (*logged, worked_out)), key=len)
    if not stretches:
        return None
    return Counts(
        field=field,
        samples_in_one=samples_in_one,
        origin=origin,
        latest=max([counts[-1] for counts in logged if counts] or worked_out, key=lambda each: each.time_ms),
        first_block=blocks[0].progress if blocks else None,
        evaluations=evaluations,
        pauses=paused,
        stretches=stretches,
    )


def _unit(
    run: RunLog, evaluations: Sequence[Record], preferred_field: str, prefers_epochs: bool
) -> tuple[str, float | None]:
    """Return the field in which to count, and the samples in one of its units if that is known."""
    train_samples = amount(run.settings.get("train_samples"))
    for field in (preferred_field, *PROGRESS_UNITS):
        if points := list(filter(None, (amount(each.meta(field)) for each in evaluations))):
            unit = benchmark_named(run.benchmark).unit_of(points[-1], PROGRESS_UNITS[field])
            return field, {"samples": 1, "epochs": train_samples}.get(unit)
    return ("epoch_num", train_samples) if prefers_epochs and train_samples else (SAMPLES, 1)


def _origin(run: RunLog, later: Sequence[Record], samples_in_one: float | None) -> Count:
    """Return the start of the first block, or that of the clock if one of the `later` records comes before it."""
    assert run.clock
    first_ms = run.blocks[0].start_ms if run.blocks else run.clock.start_ms
    is_first = all(first_ms < each.time_ms for each in (*later, *run.records.all("block_stop")[:1]))
    resumed = run.records.first(RESUMED)
    progress = (amount(resumed.meta(SAMPLES)) or 0) / samples_in_one if resumed and samples_in_one else 0
    return Count(progress, max(first_ms, run.clock.start_ms) if is_first else run.clock.start_ms)


def _rising(points: Points, origin: Count) -> list[Count]:
    """Return the points at which both progress and time move on from `origin`."""
    counts = [origin]
    for progress, time_ms in points:
        if amount(progress) and amount(progress - counts[-1].progress) and amount(time_ms - counts[-1].time_ms):
            counts.append(Count(progress, time_ms))
    return counts[1:]


def _stretches(counts: Sequence[Count], paused: Timeline) -> list[Stretch]:
    """Return the training between each two counts. What is counted during an evaluation goes with the next."""
    stretches, earlier = [], counts[0]
    for later in counts[1:]:
        if minutes := amount(paused.minutes_outside((earlier.time_ms, later.time_ms))):
            stretches.append(Stretch(later.progress - earlier.progress, minutes))
            earlier = later
    return stretches


def _logged(records: Iterable[Record], field: str) -> Points:
    return [(each.meta(field), each.time_ms) for each in records]


def _samples_after_blocks(run: RunLog, batch_size: float | None) -> Points:
    """Return the running count at the end of each block. Counts that do not rise are the blocks' sizes."""
    first = run.records.first("block_stop")
    # Where a block's stop repeats the count at its start, the next start is the first to give the new count.
    key = "block_start" if first and first.meta(SAMPLES) == 0 else "block_stop"
    stops = [each for each in run.records.all(key) if amount(each.meta(SAMPLES))]
    counts = [each.meta(SAMPLES) for each in stops]
    if any(later <= earlier for earlier, later in itertools.pairwise(counts)):
        counts = list(itertools.accumulate(counts))
    # A size may be the planned one, which a block that is cut short has not reached.
    limits = [(amount(each.meta("step")) or math.inf) * (batch_size or math.inf) for each in stops]
    return [(min(count, limit), stop.time_ms) for count, limit, stop in zip(counts, limits, stops, strict=True)]


def _samples_after_steps(run: RunLog, steps: Iterable[Record]) -> Points:
    """Return the counts of the steps, without those of records that sum up a block and may give its size."""
    of_blocks = {amount(each.meta(SAMPLES)) for each in run.records.all("block_stop")}
    return [(count, time_ms) for count, time_ms in _logged(steps, SAMPLES) if amount(count) not in of_blocks]


def _samples_by_step_times(steps: Iterable[Record], batch_size: float, origin: Count, paused: Timeline) -> Points:
    """Return the running count at each record of a step time, for a log whose steps do not count their samples."""
    counts, last_number = [origin], 0.0
    for record in steps:
        if seconds := statistic(record, "train_step_time"):
            fitting = amount(paused.minutes_outside((counts[-1].time_ms, record.time_ms)) * 60 / seconds) or 0
            number = amount(record.meta("step")) or last_number
            if taken := _steps_taken(fitting, number - last_number, batch_size):
                counts.append(Count(counts[-1].progress + taken * batch_size, record.time_ms))
                last_number = number
    return [(each.progress, each.time_ms) for each in counts[1:]]


def _steps_taken(fitting: float, advance: float, batch_size: float) -> float:
    """Return the steps between two records. `fitting` fit into their time, and their `step` rose by `advance`."""
    if advance <= 0 or not fitting:
        return round(fitting)
    # Some jobs count steps in that field, and some count samples.
    readings = [advance] if advance % batch_size else [advance, advance / batch_size]
    return min(readings, key=lambda steps: abs(math.log(steps / fitting)))
