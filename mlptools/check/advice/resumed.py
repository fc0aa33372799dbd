"""Advice on training that was done before the clock started."""

from collections.abc import Iterator

from msgspec import Struct

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, advice, at
from mlptools.records.keys import RESUMED
from mlptools.records.record import Record
from mlptools.runlog.model import Evaluation, RunLog
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.written_values import is_late_checkpoint
from mlptools.text import is_number, is_size, rounded

_STEP_FIELDS = ("step", "step_num")
_EPOCH_FIELDS = ("epoch_num", "first_epoch_num")


class HeadStart(Struct, frozen=True):
    """The count at which training starts, and the record that shows it."""

    record: Record
    count: float
    unit: str  # in the plural

    def __str__(self) -> str:
        if self.unit in ("epochs", "steps"):
            return f"{self.unit.removesuffix('s')} {rounded(self.count)}"
        return f"{rounded(self.count)} {self.unit}"


@advice(
    "resumed-run",
    "warning",
    why="The time to train covers all of a run's training. A run that is resumed from a checkpoint times only its "
    "last part, and the official checker passes it. A benchmark that loads its first weights still counts from 0.",
    fix="Run again from the benchmark's initial state, with no checkpoint of an earlier run in reach. If this run "
    "did start there, count its progress from 0.",
    section="§11",
)
def resumed_run(log: ExaminedLog) -> Iterator[Remark]:
    """Find training that does not start from the beginning."""
    if start := head_start(log.run):
        yield at(start.record, f"training starts at {start}, so the time that it took to get there is off the clock")


def head_start(run: RunLog) -> HeadStart | None:
    """Return where a resumed run starts, or None for one that starts where its benchmark does."""
    record, stop = run.records.first(RESUMED), run.records.first("run_stop")
    if record and stop and record.line > stop.line:  # as when the job goes on to export its checkpoint
        record = None
    is_from_runs_state = record and record.value is True  # which no benchmark's initial checkpoint holds
    if benchmark_named(run.benchmark).starts_from_checkpoint and not is_from_runs_state:
        return None
    if record:
        if is_size(samples := record.meta("samples_count")):
            return HeadStart(record, samples, "samples")
        if is_size(record.value):
            return HeadStart(record, record.value, "steps")
    first = run.records.first("init_checkpoint_step")
    if first and is_late_checkpoint(run.benchmark, first.value):
        return HeadStart(first, first.value, "steps")
    evaluations = [each for each in run.evaluations if each.progress is not None]
    start = _logged_start(run, evaluations[0] if evaluations else None)
    return start if start and not _had_time_for_all(run, start, evaluations) else None


def _logged_start(run: RunLog, evaluation: Evaluation | None) -> HeadStart | None:
    """Return the start that the blocks and epochs before the first evaluation give, if it is past the beginning."""
    clock = run.records.first("run_start")
    if clock is None:
        return None
    logged = run.records.in_order("block_start", "epoch_start")
    starts = [each for each in logged if each.line > clock.line or each.time_ms >= clock.time_ms]
    if not starts or (evaluation and evaluation.line < starts[0].line):
        return None
    first, reached = starts[0], evaluation.progress if evaluation else None
    step = next(filter(is_number, map(first.meta, _STEP_FIELDS)), None)
    if step is not None and step <= 1:
        return None
    if is_number(first.meta("samples_count")):
        samples = _samples_at_start(run, starts, evaluation) if evaluation and run.progress_unit == "samples" else None
        batch = run.records.value("global_batch_size")
        if samples and samples > (batch if is_size(batch) else 1):  # some count the batch that is about to start
            return HeadStart(first, samples, "samples")
    elif (epoch := next(filter(is_number, map(first.meta, _EPOCH_FIELDS)), 0)) > 1:  # counted from 0 or from 1
        may_be_its_end = first.key == "block_start" and (reached is None or reached <= epoch)
        if not may_be_its_end or len(run.evaluations) > 1:
            return HeadStart(first, epoch, benchmark_named(run.benchmark).unit_of(epoch, "epochs"))
    return None if step is None else HeadStart(first, step, "steps")


def _samples_at_start(run: RunLog, starts: list[Record], evaluation: Evaluation) -> float | None:
    """Return the samples before the first block, whether blocks log a running count or their own size."""
    blocks = [each for each in starts if each.key == starts[0].key and is_number(each.meta("samples_count"))]
    counts, reached = [each.meta("samples_count") for each in blocks], evaluation.progress or 0
    if len(counts) > 1 and counts[1] <= counts[0]:
        sizes = [size for size, each in zip(counts, blocks, strict=True) if each.line < evaluation.line]
        return reached - sum(sizes) if counts[0] else None
    return counts[0] if counts[0] < reached else None


def _had_time_for_all(run: RunLog, start: HeadStart, evaluations: list[Evaluation]) -> bool:
    """Return whether the first stretch lasted long enough, at the pace of the next, to have trained from 0.

    Some logs label a block with the count at its end, or count in another unit, and only their times tell.
    """
    first = evaluations[0] if evaluations else None
    second = next((each for each in evaluations if first and each.progress != first.progress), None)
    if first is None or second is None or first.progress is None or second.progress is None:
        return False
    evaluating_ms = next((span.stop_ms - span.start_ms for span in run.evaluation_spans if span.stop_ms), 0)
    interval, interval_ms = second.progress - first.progress, second.time_ms - first.time_ms
    if 0 < evaluating_ms < interval_ms:
        interval_ms -= evaluating_ms
    else:
        evaluating_ms = 0
    if not (interval > 0 and interval_ms > 0):
        return False
    untimed = first.progress - (first.time_ms - evaluating_ms - start.record.time_ms) / interval_ms * interval
    return untimed < min(interval, start.count if start.unit == "samples" else interval) / 2
