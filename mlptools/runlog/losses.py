"""Read the training loss that a job logs along the way."""

import bisect
import contextlib
import re
from typing import Any

from msgspec import Struct

from mlptools.records.keys import STEP_KEYS
from mlptools.records.record import Record
from mlptools.runlog.index import RecordIndex
from mlptools.text import is_number

LOSS_NAME = re.compile(r"(reduced_)?(train(ing)?[_/]|lm[_ ])?loss")
_PROGRESS_FIELDS = ("samples_count", "step_num", "step")


class Loss(Struct, frozen=True, gc=False):
    """One logged loss, with the progress at which it was logged if the record tells that."""

    value: float
    progress: float | None
    line: int


class Losses(Struct, frozen=True):
    """A run's training losses in the log's order. `field` is that of the metadata which holds their progress."""

    field: str | None = None
    points: list[Loss] = []


def training_losses(records: RecordIndex) -> Losses:
    """Return the losses that follow run_start."""
    start = records.first("run_start")
    steps = [each for each in records.in_order(*STEP_KEYS, "loss") if start and each.line > start.line]
    logged = [(each, value) for each in steps if (value := loss_in(each)) is not None]
    field = next((name for name in _PROGRESS_FIELDS if logged and is_number(logged[0][0].meta(name))), None)
    if field:
        return Losses(field, [Loss(value, as_number(each.meta(field)), each.line) for each, value in logged])
    # As after run.log("train_loss", loss): the records of the pace around them tell how far the run had come.
    counts = [(each.line, count) for each in steps if is_number(count := each.meta("samples_count"))]
    return Losses("samples_count", [Loss(value, _count_at(each.line, counts), each.line) for each, value in logged])


def _count_at(line: int, counts: list[tuple[int, float]]) -> float | None:
    """Return the samples at a line, from those at the lines around it."""
    if not 0 < (after := bisect.bisect(counts, (line,))) < len(counts):
        return None
    (first_line, first), (last_line, last) = counts[after - 1], counts[after]
    return first + (last - first) * (line - first_line) / (last_line - first_line)


def loss_in(record: Record) -> float | None:
    """Return the training loss that a record holds, as its value or among its statistics."""
    named = record.value if isinstance(record.value, dict) else {record.key: record.value}
    return next((as_number(value) for name, value in named.items() if LOSS_NAME.fullmatch(name)), None)


def as_number(value: Any) -> float | None:
    """Return a number, also from text: that is how strict JSON must spell NaN."""
    with contextlib.suppress(ValueError):
        return float(value) if is_number(value) or isinstance(value, str) else None
    return None
