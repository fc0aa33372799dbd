"""Read the records that a job logs along the way, about its steps of training and of evaluation."""

from typing import Any

from mlptools.records.keys import STEP_KEYS
from mlptools.records.record import TRACKED_STATS, Record
from mlptools.runlog.index import RecordIndex
from mlptools.text import is_number

_OF_EVALUATION = ("validation", "val_", "eval")


def amount(value: Any) -> float | None:
    """Return a logged value if it is a number above zero, of a size that a count or a time can have."""
    return value if is_number(value) and 1e-9 < value < 1e18 else None


def statistic(record: Record, name: str) -> float | None:
    """Return an amount that a tracked_stats record holds, such as "train_step_time"."""
    return amount(record.value.get(name)) if isinstance(record.value, dict) else None


def training_steps(records: RecordIndex) -> list[Record]:
    """Return the records about steps of training that follow run_start, in the log's order."""
    start = records.first("run_start")
    steps = records.in_order(*STEP_KEYS)
    return [each for each in steps if start and each.line > start.line and not _is_of_evaluation(each)]


def evaluation_step_starts(records: RecordIndex) -> list[float]:
    """Return the time at which each step of an evaluation began, where the log gives their lengths."""
    lengths = ((each, statistic(each, "validation_step_time")) for each in records.all(TRACKED_STATS))
    return sorted(record.time_ms - seconds * 1000 for record, seconds in lengths if seconds)


def _is_of_evaluation(record: Record) -> bool:
    names = record.value if isinstance(record.value, dict) else {}
    return bool(names) and all(name.startswith(_OF_EVALUATION) for name in names)
