"""The report's figures, drawn with matplotlib and returned as data addresses."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from mlptools.errors import import_extra
from mlptools.spec import references, upstream
from mlptools.submission.load import LoggedRun, Result
from mlptools.submission.score import Score
from mlptools.text import printable

_MOST_RUNS = 40
_BLUE, _ORANGE, _GREY, _RED = "#2f6fb2", "#e8912d", "#b9c0c9", "#c0392b"
_AXIS_NAMES = {"samples_count": "samples", "epoch_num": "epochs", "step_num": "steps"}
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
    runs = [run for run in result.runs if run.trace][:_MOST_RUNS]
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


def _accuracy(runs: Sequence[LoggedRun]) -> Any:
    curves = [(run, curve) for run in runs if run.trace for curve in run.trace.curves]
    metrics = {curve.metric: curve for _, curve in curves}
    if not metrics:
        return None
    figure = _figure(2.9 * len(metrics))
    for (by_progress, by_time), (metric, example) in zip(
        figure.subplots(len(metrics), 2, sharey="row", squeeze=False), metrics.items(), strict=True
    ):
        for run, curve in curves:
            if curve.metric == metric:
                style = {"marker": ".", "markersize": 4, "linewidth": 1, "linestyle": "-" if run.result.ok else ":"}
                by_progress.plot(curve.progress, curve.values, **style)
                by_time.plot(curve.minutes, curve.values, label=_label(run), **style)
        if example.target is not None:
            by_progress.axhline(example.target, color=_RED, linestyle="--", linewidth=1)
            by_time.axhline(example.target, color=_RED, linestyle="--", linewidth=1, label=f"target {example.target:g}")
        by_progress.set(xlabel=_AXIS_NAMES[example.unit], ylabel=metric)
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
        assert run.trace
        phases = (
            ("init", [run.trace.init], _GREY),
            ("training", [run.trace.run], _BLUE),
            ("evaluation", run.trace.evaluations, _ORANGE),
        )
        for name, spans, colour in phases:
            bars = [(start, end - start) for start, end in filter(None, spans)]
            axes.broken_barh(bars, (row - 0.35, 0.7), facecolors=colour, label=name if row == 0 else None)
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
