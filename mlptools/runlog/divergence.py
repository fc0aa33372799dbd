"""Find where a run has logged an accuracy or a training loss that is NaN or infinite."""

import math
import re
from collections.abc import Iterable
from typing import Any

from mlptools.records.keys import ACCURACY_KEYS
from mlptools.records.record import TRACKED_STATS, Record
from mlptools.runlog.index import RecordIndex
from mlptools.runlog.losses import LOSS_NAME, as_number, loss_in

_SPELLINGS = re.compile(rb'(?:NaN|Infinity|nan"|inf")')


def has_diverged(records: RecordIndex) -> bool:
    return bool(non_finite_accuracy(records) or non_finite_loss(records))


def non_finite_accuracy(records: RecordIndex) -> Record | None:
    accuracies = records.in_order(*ACCURACY_KEYS)
    return _first_on_the_clock(records, (each for each in accuracies if _is_not_finite(each.value)))


def non_finite_loss(records: RecordIndex) -> Record | None:
    keys = [key for key in records.by_key if LOSS_NAME.fullmatch(key)]
    logged = records.in_order(*keys, *([TRACKED_STATS] if records.stats_hold(_SPELLINGS) else []))
    return _first_on_the_clock(records, (each for each in logged if _is_not_finite(loss_in(each))))


def _first_on_the_clock(records: RecordIndex, found: Iterable[Record]) -> Record | None:
    """Return the first that follows run_start, as a warm-up on made-up data may well give NaN."""
    start = records.first("run_start")
    return next((each for each in found if each.line > start.line), None) if start else None


def _is_not_finite(value: Any) -> bool:
    numbers = map(as_number, value.values() if isinstance(value, dict) else [value])
    return any(number is not None and not math.isfinite(number) for number in numbers)
