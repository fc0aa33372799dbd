"""Advice on the sample counts that an evaluation's records carry."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, advice
from mlptools.spec.benchmarks import benchmark_named
from mlptools.text import is_finite, is_number, is_size, rounded

_KEYS = ("eval_start", "eval_accuracy")


@advice(
    "accuracy-count",
    "warning",
    why="An accuracy has another samples_count than its eval_start, and the RCP check goes by the accuracy's. "
    "Up to one batch is a note.",
    fix="Log the samples trained so far in both.",
)
def accuracy_count(log: ExaminedLog) -> Iterator[Remark]:
    """Find the first accuracy that is more than a batch from its evaluation, or else the first that differs."""
    if benchmark_named(log.benchmark).evaluates_offline or any(key in log.records.thinned for key in _KEYS):
        return
    batch = log.records.value("global_batch_size")
    slack = batch if is_size(batch) else 0
    started: list[float] = []  # the counts since the last accuracy, as evaluations may overlap
    waiting: set[float] = set()
    remarks: dict[bool, Remark] = {}
    for record in log.records.in_order(*_KEYS):
        samples = record.meta("samples_count")
        if not (is_number(samples) and is_finite(samples)):
            started = []
        elif record.key == "eval_start":
            started.append(samples)
        else:
            if started and samples not in started and samples not in waiting:
                is_near = abs(samples - started[-1]) <= slack
                counts = f"eval_accuracy is at {rounded(samples)} samples, its eval_start at {rounded(started[-1])}"
                remark = Remark(
                    f"{counts}: which is right?", record.line, record.key, None, "note" if is_near else None
                )
                remarks.setdefault(is_near, remark)
            else:
                waiting = waiting.union(started) - {samples}
            started = []
    if remarks:
        yield remarks[min(remarks)]
