"""The report's figures, drawn with matplotlib and returned as data addresses."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

from mlptools.check.official.target import Bound
from mlptools.errors import import_extra
from mlptools.runlog.model import RunLog, Span
from mlptools.spec import references, upstream
from mlptools.submission.load import LoggedRun, Result
from mlptools.submission.score import Score
from mlptools.text import printable

_MOST_RUNS = 40
_BLUE, _ORANGE, _GREY, _RED = "#2f6fb2", "#e8912d", "#b9c0c9", "#c0392b"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "mlptools",  # the same page every time
    "text.parse_math": False,  # a $ in a file name is text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def figures(result: Result, score: Score) -> list[tuple[str, str]]:
    """(caption, address) for each figure that the result has data for."""
    runs = [run for run in result.runs if run.log.clock][:_MOST_RUNS]
    with import_extra("matplotlib", "report").rc_context(_STYLE):
        drawn = {
            "Accuracy against progress and time": _accuracy(runs),
            "Timeline of each run": _timeline(runs),
            "Convergence against the reference (RCP)": _convergence(result, score),
        }
        return [(caption, _address(figure)) for caption, figure in drawn.items() if figure]


def _figure(height: float) -> Any:
    return import_extra("matplotlib.figure", "report").Figure(figsize=(10, height), layout="constrained")


def _address(figure: Any) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _minutes(log: RunLog, time_ms: float) -> float:
    """Return the minutes from run_start."""
    return (time_ms - log.clock.start_ms) / 60_000 if log.clock else math.nan


def _curve(log: RunLog, bound: Bound) -> list[tuple[float, float, float]]:
    """Return the progress, minutes and value of each evaluation of the metric that `bound` is about."""
    points = []
    for each in log.evaluations:
        value = bound.metric({each.metric: each.value} if bound.part and each.metric else each.value)
        if each.progress is not None and value is not None and abs(minutes := _minutes(log, each.time_ms)) < 1e6:
            points.append((each.progress, minutes, value))
    return points


def _bars(log: RunLog, spans: Sequence[Span | None]) -> list[tuple[float, float]]:
    """Return the start and the length, in minutes, of each span that has a believable end."""
    lengths = [(span.start_ms, span.minutes) for span in spans if span]
    return [(_minutes(log, start), length) for start, length in lengths if length is not None and 0 <= length < 1e6]


def _accuracy(runs: Sequence[LoggedRun]) -> Any:
    curves = [
        (run, bound.part or run.target.key, bound, points)
        for run in runs
        if run.target
        for bound in run.target.bounds
        if (points := _curve(run.log, bound))
    ]
    metrics = {metric: (bound, run.log.progress_unit) for run, metric, bound, _ in curves}
    if not metrics:
        return None
    figure = _figure(2.9 * len(metrics))
    for (by_progress, by_time), (metric, (bound, unit)) in zip(
        figure.subplots(len(metrics), 2, sharey="row", squeeze=False), metrics.items(), strict=True
    ):
        for run, own_metric, _, points in curves:
            if own_metric == metric:
                progress, minutes, values = zip(*points, strict=True)
                style = {"marker": ".", "markersize": 4, "linewidth": 1, "linestyle": "-" if run.result.ok else ":"}
                by_progress.plot(progress, values, **style)
                by_time.plot(minutes, values, label=_label(run), **style)
        if not bound.is_sanity_check:
            by_progress.axhline(bound.limit, color=_RED, linestyle="--", linewidth=1)
            by_time.axhline(bound.limit, color=_RED, linestyle="--", linewidth=1, label=f"target {bound.limit:g}")
        by_progress.set(xlabel=unit, ylabel=metric)
        by_progress.locator_params(axis="x", nbins=5)
        by_time.set(xlabel="minutes from run_start")
    handles, labels = figure.axes[1].get_legend_handles_labels()
    shown = slice(None) if len(labels) <= 13 else slice(-1, None)
    figure.legend(handles[shown], labels[shown], loc="outside right upper", frameon=False, fontsize=8)
    return figure


def _timeline(runs: Sequence[LoggedRun]) -> Any:
    if not runs:
        return None
    figure = _figure(0.9 + 0.2 * len(runs))
    axes = figure.subplots()
    for row, run in enumerate(runs):
        log, clock = run.log, run.log.clock
        assert clock
        phases = (
            ("init", [log.init and Span(log.init.start_ms, clock.start_ms)], _GREY),
            ("training", [Span(clock.start_ms, log.last_ms if clock.stop_ms is None else clock.stop_ms)], _BLUE),
            ("evaluation", log.evaluation_spans, _ORANGE),
        )
        for name, spans, colour in phases:
            axes.broken_barh(_bars(log, spans), (row - 0.35, 0.7), facecolors=colour, label=name if row == 0 else None)
    axes.set_yticks(range(len(runs)), [_label(run) for run in runs])
    axes.invert_yaxis()
    axes.set(xlabel="minutes from run_start")
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return figure


def _convergence(result: Result, score: Score) -> Any:
    batch_size, benchmark = score.rcp.batch_size, score.benchmark
    points = references.reference_points(result.ruleset, benchmark) if benchmark else ()
    if not batch_size or not benchmark or not points or not 0 < batch_size < 1e12:
        return None
    used = references.pruned(points)
    # Up to the next reference only, or far larger batch sizes would flatten the part that matters.
    high = next((point.batch_size for point in used if point.batch_size > batch_size), used[-1].batch_size)
    low, used = min(batch_size, used[0].batch_size), [point for point in used if point.batch_size <= high]
    # The limit steps at each reference, as an interpolated one is taken to rest on more runs.
    steps = [low + (high - low) * step / 100 for step in range(100)]
    sizes = sorted({*steps, min(batch_size, high), *(point.batch_size for point in used)})
    limits = [limit for size in sizes if (limit := references.limit_for(result.ruleset, benchmark, size))]

    figure = _figure(2.9)
    axes = figure.subplots()
    axes.plot(sizes, [limit.mean for limit in limits], color=_BLUE, linewidth=1, label="reference mean")
    axes.plot(sizes, [limit.minimum for limit in limits], color=_RED, linestyle="--", linewidth=1, label="minimum")
    axes.plot([point.batch_size for point in used], [point.mean for point in used], "o", color=_BLUE, markersize=4)
    converged = [run.convergence for run in score.runs if run.convergence is not None]
    axes.plot([batch_size] * len(converged), converged, "o", color=_ORANGE, alpha=0.45, label="runs")
    if score.rcp.mean is not None:
        axes.plot([batch_size], [score.rcp.mean], "_", color="black", markersize=18, label="runs' trimmed mean")
    in_samples = benchmark in upstream.rcp_tables().counted_in_samples
    axes.set(xlabel="global batch size", ylabel=f"{'samples' if in_samples else 'epochs or samples'} to converge")
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return figure


def _label(run: LoggedRun) -> str:
    name = printable(run.name).lstrip("_")  # matplotlib hides labels that start with an underscore
    return name if len(name) <= 30 else f"...{name[-27:]}"
