"""The evaluations of several groups of runs, as curves laid over each other."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from mlptools.report.html.charts import Level, Line, LineChart
from mlptools.runlog.model import Evaluation, RunLog
from mlptools.submission.load.results import LoggedRun
from mlptools.text import clip, is_number, rounded

_MOST_METRICS = 4
_Lines = defaultdict[str | None, list[Line]]


class Curve(Struct, frozen=True):
    """A run, and how it is to be drawn."""

    run: LoggedRun
    name: str
    colour: int
    is_faint: bool


def curve_charts(curves: Sequence[Curve], progress_unit: str, *, against_time: bool) -> list[LineChart]:
    """Return a chart against progress for each metric, and one against time."""
    by_progress, by_time = _lines_by_metric(curves, against_time)
    targets = [curve.run.target for curve in curves if curve.run.target]
    bounds = dict.fromkeys(bound for target in targets for bound in target.bounds if not bound.is_sanity_check)
    charts = []
    for metric in list(by_progress)[:_MOST_METRICS]:
        name = clip(metric or (targets[0].key if targets else "eval_accuracy"))
        own = [each for each in bounds if each.part == metric or (each.part is None and len(by_progress) == 1)]
        levels = [Level(f"target {rounded(each.limit)}", each.limit) for each in own]
        charts += [
            LineChart(f"{name} against progress", progress_unit, name, by_progress[metric], levels),
            LineChart(f"{name} against time", "minutes from run_start", name, by_time[metric], levels),
        ]
    return [chart for chart in charts if chart.lines]


def _lines_by_metric(curves: Sequence[Curve], against_time: bool) -> tuple[_Lines, _Lines]:
    """Return each metric's lines against progress, and those against time."""
    by_progress: _Lines = defaultdict(list)
    by_time: _Lines = defaultdict(list)
    names = {each.metric for curve in curves for each in curve.run.log.evaluations if each.metric}
    only_name = names.pop() if len(names) == 1 else None  # one side may name the metric that another leaves unnamed
    for curve in curves:
        log = curve.run.log
        for metric, points in _by_metric(log.evaluations, only_name).items():
            by_progress[metric] += _line(curve, [(each.progress, value, each) for each, value in points])
            if against_time and log.clock:
                timed = [(minutes_from_start(log, each), value, each) for each, value in points]
                by_time[metric] += _line(curve, timed)
    return by_progress, by_time


def minutes_from_start(log: RunLog, evaluation: Evaluation) -> float | None:
    """Return how long after run_start an evaluation was logged."""
    return round((evaluation.time_ms - log.clock.start_ms) / 60_000, 5) if log.clock else None


def is_after_stop(log: RunLog, evaluation: Evaluation) -> bool:
    """Return whether an evaluation is stamped later than run_stop, and so is not on the clock."""
    return log.clock is not None and log.clock.stop_ms is not None and evaluation.time_ms > log.clock.stop_ms


def _by_metric(
    evaluations: Sequence[Evaluation], default: str | None
) -> dict[str | None, list[tuple[Evaluation, float]]]:
    """Return the finite values of each metric. Several come as one record each, or as one record's dictionary."""
    points = defaultdict(list)
    for each in evaluations:
        for metric, value in each.value.items() if isinstance(each.value, dict) else [(each.metric, each.value)]:
            if is_number(value) and math.isfinite(value):
                points[metric or default].append((each, value))
    return points


def _line(curve: Curve, points: Sequence[tuple[float | None, float, Evaluation]]) -> Iterator[Line]:
    log = curve.run.log
    if placed := sorted(
        (x, y, is_after_stop(log, each)) for x, y, each in points if x is not None and math.isfinite(x)
    ):
        xs, ys, are_late = zip(*placed, strict=True)
        late = [index for index, is_late in enumerate(are_late) if is_late]
        yield Line(curve.name, curve.colour, list(xs), list(ys), curve.is_faint, late)
