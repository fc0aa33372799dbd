"""Advice on when a run evaluates."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from mlptools.check.advice.resumed import head_start
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, Severity, advice, at
from mlptools.records.record import Record
from mlptools.spec.benchmarks import benchmark_named
from mlptools.text import is_number, is_size, rounded


@advice(
    "eval-schedule",
    "warning",
    why="The closed division evaluates at fixed sample counts; one batch of slack is allowed. Evaluating "
    "before the first required point is only a note.",
    fix="Follow the schedule that mlptools rules BENCHMARK prints, unless the committee has waived it.",
    section="§9.4",
)
def eval_schedule(log: ExaminedLog) -> Iterator[Remark]:
    """Find evaluations that come at other sample counts than the benchmark's schedule gives."""
    if log.is_own_benchmark:
        return
    schedule, batch = (
        benchmark_named(log.benchmark).schedule_in(log.ruleset, log.division),
        log.records.value("global_batch_size"),
    )
    if schedule is None or not is_size(batch) or "eval_accuracy" in log.records.thinned:
        return
    if "eval_accuracy" in log.records.last_flaws:
        return  # a gap would only repeat the finding about the lost record
    by_samples: dict[float, Record] = {}
    for record in log.records.all("eval_accuracy"):
        if is_number(samples := record.meta("samples_count")) and 0 < samples < math.inf:
            by_samples.setdefault(samples, record)
    points = sorted(by_samples)
    interval, due = schedule.interval(batch), schedule.first(batch)
    slack = batch if interval > batch else 0
    gaps = [(later - earlier, later) for earlier, later in itertools.pairwise(points)]
    if wrong := [(gap, later) for gap, later in gaps if abs(gap - interval) > slack]:
        gap, occurrences = Counter(gap for gap, _ in wrong).most_common(1)[0]
        where = by_samples[next(later for other, later in wrong if other == gap)]
        if occurrences > len(gaps) / 2:
            message = f"evaluations come every {rounded(gap)} samples, not {rounded(interval)}"
        else:
            message = f"this evaluation comes {rounded(gap)} samples after the last, not {rounded(interval)}"
        yield at(where, message)
    elif points and schedule.has_fixed_start and abs(points[0] - due) > batch * due / interval:
        if points[0] > due and head_start(log.run):
            return  # which has a finding of its own
        message = f"the first evaluation is at {rounded(points[0])} samples, not {rounded(due)}"
        only_unskipped = points[0] < due and points[0] >= interval - batch and schedule.skipped
        first = by_samples[points[0]]
        severity: Severity | None = "note" if only_unskipped else None
        yield Remark(message, line=first.line, key=first.key, severity=severity)
