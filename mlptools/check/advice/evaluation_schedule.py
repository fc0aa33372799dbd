"""Advice on when a run evaluates."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from mlptools.check.advice.resumed import head_start
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, advice, at
from mlptools.records.record import Record
from mlptools.spec.benchmarks import Schedule, benchmark_named
from mlptools.text import is_number, is_size, rounded

_EPOCH_SLACK = 0.25  # of an interval, which is of whole batches and may be logged to two places


@advice(
    "eval-schedule",
    "warning",
    why="The closed division evaluates at fixed sample counts, with one batch of slack, or at fixed shares of an "
    "epoch. Evaluating before the first required point is only a note.",
    fix="Follow the schedule that mlptools rules BENCHMARK prints, unless the committee has waived it.",
    section="§9.4",
)
def eval_schedule(log: ExaminedLog) -> Iterator[Remark]:
    """Find evaluations that come at other points than the benchmark's schedule gives."""
    benchmark = benchmark_named(log.benchmark)
    if log.is_own_benchmark or log.division != "closed":
        return
    if benchmark.evaluations_per_epoch:
        yield from _off_in_epochs(log, 1 / benchmark.evaluations_per_epoch)
    elif schedule := benchmark.schedule_in(log.ruleset, log.division):
        yield from _off_in_samples(log, schedule)


def _off_in_epochs(log: ExaminedLog, interval: float) -> Iterator[Remark]:
    by_epoch = _evaluations(log, "epoch_num")
    start = [] if head_start(log.run) else [0.0]  # which has a finding of its own
    for earlier, later in itertools.pairwise([*start, *sorted(by_epoch)]):
        if abs(later - earlier - interval) > _EPOCH_SLACK * interval:
            gap = f"{later - earlier:.3g} epochs after the {'last' if earlier else 'start'}"
            yield at(by_epoch[later], f"this evaluation comes {gap}, not {interval:g}")
            return


def _off_in_samples(log: ExaminedLog, schedule: Schedule) -> Iterator[Remark]:
    batch = log.records.value("global_batch_size")
    if not is_size(batch) or not (by_samples := _evaluations(log, "samples_count")):
        return
    points = sorted(by_samples)
    interval, due = schedule.interval(batch), schedule.first(batch)
    slack = batch if interval > batch else 0
    gaps = {later: later - earlier for earlier, later in itertools.pairwise(points)}
    wrong = [point for point, gap in gaps.items() if abs(gap - interval) > slack]
    is_second_in_time = bool(wrong) and wrong[0] == points[1] <= due + interval + slack
    is_first_astray = is_second_in_time and abs(points[0] - due) > slack  # which explains the first gap
    if schedule.has_fixed_start and is_first_astray:
        del wrong[0]
    if rhythm := _wrong_rhythm(list(gaps.values()), interval, slack):
        where = by_samples[next(point for point, gap in gaps.items() if gap == rhythm)]
        yield at(where, f"evaluations come every {rounded(rhythm)} samples, not {rounded(interval)}")
    elif wrong:
        message = f"this evaluation comes {rounded(gaps[wrong[0]])} samples after the last, not {rounded(interval)}"
        yield at(by_samples[wrong[0]], message)
    elif schedule.has_fixed_start and (is_first_astray or abs(points[0] - due) > batch * due / interval):
        message = f"the first evaluation is at {rounded(points[0])} samples, not {rounded(due)}"
        first, is_only_unskipped = by_samples[points[0]], schedule.skipped and interval - batch <= points[0] < due
        if not (points[0] > due and head_start(log.run)):  # which has a finding of its own
            yield Remark(message, line=first.line, key=first.key, severity="note" if is_only_unskipped else None)


def _evaluations(log: ExaminedLog, field: str) -> dict[float, Record]:
    """Return the first accuracy at each value of a field, or none at all if lost records would leave gaps."""
    records = log.records
    if "eval_accuracy" in records.thinned or not records.last_flaws.keys().isdisjoint(("eval_accuracy", None)):
        return {}
    by_point: dict[float, Record] = {}
    for record in records.all("eval_accuracy"):
        if is_number(point := record.meta(field)) and 0 < point < math.inf:
            by_point.setdefault(point, record)
    return by_point


def _wrong_rhythm(gaps: list[float], interval: float, slack: float) -> float | None:
    """Return the gap that a run keeps to in place of the interval, if that puts any evaluation off the schedule.

    The first gap has no say, since many runs are sent to their first evaluation and then count from 0.
    """
    if len(gaps) < 2:
        return None
    first, *later = gaps
    usual, occurrences = Counter(later).most_common(1)[0]
    is_first_wrong = abs(first - interval) > slack
    if usual == interval or occurrences <= len(later) / 2 or (occurrences == 1 and not is_first_wrong):
        return None
    return usual if abs(usual - interval) > slack or (is_first_wrong and first % usual) else None
