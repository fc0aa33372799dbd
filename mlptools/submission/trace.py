"""A run's course in numbers, for plots."""

import math

from msgspec import Struct

from mlptools.check.examined_log import ExaminedLog
from mlptools.records.record import Record
from mlptools.text import is_number

_PROGRESS_FIELDS = ("samples_count", "epoch_num", "step_num")


class Curve(Struct):
    metric: str
    target: float | None
    unit: str  # of `progress`
    progress: list[float]
    minutes: list[float]
    values: list[float]


class Trace(Struct):
    """Times are minutes from run_start; a span is (start, end)."""

    curves: list[Curve]
    init: tuple[float, float] | None
    run: tuple[float, float] | None
    evaluations: list[tuple[float, float]]


def trace_of(log: ExaminedLog) -> Trace | None:
    recorded = log.records
    start, init, last = (
        recorded.first("run_start"),
        recorded.first("init_start"),
        recorded.first("run_stop") or recorded.last,
    )
    if start is None or last is None:
        return None

    def minutes(record: Record) -> float:
        return (record.time_ms - start.time_ms) / 60_000

    def span(first: Record | None, second: Record) -> tuple[float, float] | None:
        return (minutes(first), minutes(second)) if first and 0 <= minutes(second) - minutes(first) < 1e6 else None

    evaluations, opened = [], None
    for record in recorded.in_order("eval_start", "eval_stop"):
        if record.key == "eval_stop" and (found := span(opened, record)):
            evaluations.append(found)
        opened = record if record.key == "eval_start" else None

    curves, target = [], log.target
    records = (target.derived or recorded.all(target.key)) if target else []
    for bound in target.bounds if target else ():
        unit = next((name for name in _PROGRESS_FIELDS if records and _progress(records[0], name) is not None), "")
        points = [(_progress(record, unit), minutes(record), bound.metric(record.value)) for record in records]
        usable = [(x, time, y) for x, time, y in points if x is not None and y is not None and abs(time) < 1e6]
        if usable and target:
            limit = None if bound.is_sanity_check else bound.limit
            curves.append(Curve(bound.part or target.key, limit, unit, *map(list, zip(*usable, strict=True))))
    return Trace(curves, span(init, start), span(start, last), evaluations)


def _progress(record: Record, name: str) -> float | None:
    value = record.value.get(name, record.meta(name)) if isinstance(record.value, dict) else record.meta(name)
    return value if is_number(value) and math.isfinite(value) else None
