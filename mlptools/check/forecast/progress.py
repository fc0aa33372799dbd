"""How far a run has come, how fast it trains, and when it evaluates."""

import itertools
import math
import statistics

from msgspec import Struct

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.forecast.counts import SAMPLES, Counts, read_counts
from mlptools.check.forecast.rate import Rate, Stretch, steady_rate
from mlptools.check.plan.evaluations import Evaluations, evaluations_at
from mlptools.records.keys import PROGRESS_UNITS
from mlptools.runlog.intervals import minutes_of
from mlptools.runlog.steps import amount
from mlptools.spec.benchmarks import MOST_EPOCHS, benchmark_named
from mlptools.spec.convergence import ReferenceRuns, progress_field, reference_runs
from mlptools.text import is_size

_COUNTING_SLACK = 0.05  # of an interval; a job's accuracies may lag its other counts by a batch
_LATE_FIRST_EVALUATION = 0.4  # of the reference's progress; one this late follows some that were skipped
_ASSUMED_EVALUATIONS = 10  # up to the reference's progress, where nothing shows their interval
_FORWARD_SHARE = 1 / 3  # of the arithmetic of a training step, which is all that evaluating a sample needs


class Timing(Struct, frozen=True, kw_only=True):
    """A run's latest count, its pace, and its evaluations. Times are in minutes since run_start."""

    progress: float
    minutes: float  # at which it had made that progress
    evaluated: float | None  # the progress at its latest evaluation on the clock
    field: str  # of the metadata, in whose unit all progress is given
    samples_in_one: float | None  # of that unit
    batch_size: float | None
    reference: ReferenceRuns | None  # at that batch size, if it binds the run and counts in the same unit
    lead_in: float  # before the first block
    training: Rate  # for one unit of progress
    evaluation: Rate | None  # for one evaluation, as far as it holds up training; None if the log shows none
    hides_evaluations: bool  # it has evaluated without showing for how long, so they are a part of `training`
    pause: float  # what each evaluation adds to `training`: as measured, else as estimated from eval_samples
    schedule: Evaluations | None
    next_evaluation: float | None

    @property
    def unit(self) -> str:
        """What the progress counts; "epoch_num" where that field counts samples or tokens."""
        return self.field if self.field == "epoch_num" and self.progress > MOST_EPOCHS else PROGRESS_UNITS[self.field]

    @property
    def per_minute(self) -> float:
        """The progress that a minute brings, with the evaluations."""
        return 1 / (self.training.minutes + (self.pause / self.schedule.interval if self.schedule else 0))

    def minutes_at(self, progress: float) -> float:
        """Return the time at which the run will have come to a progress, and have evaluated there."""
        evaluating = self._evaluating(self.next_evaluation, progress)
        return self.minutes + (progress - self.progress) * self.training.minutes + evaluating

    def evaluation_minutes(self, progress: float) -> float:
        """Return the time that a whole run would spend on its evaluations up to a progress."""
        return self._evaluating(self.schedule.first if self.schedule else None, progress)

    def _evaluating(self, first: float | None, last: float) -> float:
        return self.pause * max(0, (last - first) / self.schedule.interval + 1) if first and self.schedule else 0.0


def timing_of(log: ExaminedLog) -> Timing | None:
    """Return a run's timing, finished or not. It is None until the log shows some progress on the clock."""
    run = log.run
    if run.clock is None or log.holds_several_runs:
        return None
    batch_size = amount(run.settings.get("global_batch_size"))
    counts, reference = _counts_and_reference(log, batch_size)
    if counts is None:
        return None
    training = steady_rate(counts.stretches)
    lengths = [Stretch(1, minutes_of(each)) for each in counts.pauses if amount(minutes_of(each))]
    evaluation = steady_rate(lengths) if lengths else None
    schedule = _schedule(log, counts, reference)
    return Timing(
        progress=counts.latest.progress,
        minutes=(counts.latest.time_ms - run.clock.start_ms) / 60_000,
        evaluated=counts.evaluations[-1].progress if counts.evaluations else None,
        field=counts.field,
        samples_in_one=counts.samples_in_one,
        batch_size=batch_size,
        reference=reference,
        lead_in=(counts.origin.time_ms - run.clock.start_ms) / 60_000,
        training=training,
        evaluation=evaluation,
        hides_evaluations=bool(counts.evaluations) and not evaluation,
        pause=evaluation.minutes if evaluation else _work_of_an_evaluation(log, counts) * training.minutes,
        schedule=schedule,
        next_evaluation=_next_evaluation(log, counts, schedule) if schedule else None,
    )


def _counts_and_reference(log: ExaminedLog, batch_size: float | None) -> tuple[Counts | None, ReferenceRuns | None]:
    """Return a log's counts, in its reference's unit if it can, and that reference if it binds and shares the unit."""
    benchmark = log.benchmark or ""
    is_bound = benchmark in log.ruleset.benchmarks and log.division != "open" and not log.is_own_benchmark
    reference = reference_runs(log.rcps, batch_size) if batch_size and is_bound else None
    counted = progress_field(log.ruleset, benchmark)
    is_in_epochs = counted == "epoch_num" and reference is not None and reference.median <= MOST_EPOCHS
    counts = read_counts(log, counted, prefers_epochs=is_in_epochs)
    return counts, reference if counts and reference and _is_in_unit_of(reference, counted, counts) else None


def _is_in_unit_of(reference: ReferenceRuns, counted: str, counts: Counts) -> bool:
    if counts.field == "epoch_num" and counts.latest.progress * MOST_EPOCHS < reference.median:
        return False  # true epochs, beside a reference in samples
    # Some references count samples under the name of epochs.
    return counts.field == counted or (counts.field == SAMPLES and reference.median > MOST_EPOCHS)


def _work_of_an_evaluation(log: ExaminedLog, counts: Counts) -> float:
    """Return the progress in training that would take as long as the run's first evaluation, if that is to come."""
    if counts.evaluations or benchmark_named(log.benchmark).evaluates_offline or not counts.samples_in_one:
        return 0.0
    return (amount(log.run.settings.get("eval_samples")) or 0) / counts.samples_in_one * _FORWARD_SHARE


def _schedule(log: ExaminedLog, counts: Counts, reference: ReferenceRuns | None) -> Evaluations | None:
    """Return when the run evaluates: as it has so far, else as its rules say, else as the reference's runs did."""
    points = [each.progress for each in counts.evaluations]
    if len(points) > 1:
        return Evaluations(points[0], statistics.median_low(b - a for a, b in itertools.pairwise(points)))
    if ruled := _ruled_schedule(log, counts.samples_in_one):
        return Evaluations(points[0], min(points[0], ruled.interval)) if points else ruled
    interval = first = points[0] if points else counts.first_block
    if reference and (not points or points[0] > _LATE_FIRST_EVALUATION * reference.median):
        interval = reference.interval or first or reference.median / _ASSUMED_EVALUATIONS
    return Evaluations(points[0] if points else interval, interval) if interval else None


def _ruled_schedule(log: ExaminedLog, samples_in_one: float | None) -> Evaluations | None:
    batch_size, train_samples = (amount(log.run.settings.get(key)) for key in ("global_batch_size", "train_samples"))
    if not (log.division == "closed" and samples_in_one and batch_size and is_size(batch_size)):
        return None
    ruled = evaluations_at(log.ruleset, log.benchmark or "", int(batch_size), int(train_samples or 0))
    return ruled and Evaluations(ruled.first / samples_in_one, ruled.interval / samples_in_one)


def _next_evaluation(log: ExaminedLog, counts: Counts, schedule: Evaluations) -> float:
    if benchmark_named(log.benchmark).evaluates_offline:  # any checkpoint that is not evaluated yet may be on target
        evaluated = [amount(each.meta(counts.field)) or 0 for each in log.records.all("eval_accuracy")]
        return schedule.following(max(evaluated, default=0))
    due = counts.evaluations[-1].progress + schedule.interval if counts.evaluations else schedule.first
    skipped = math.ceil((counts.latest.progress - due) / schedule.interval - _COUNTING_SLACK)
    return due + max(0, skipped) * schedule.interval
