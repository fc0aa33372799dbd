"""The charts of one result: its curves, its timeline, and its runs against the RCP limit."""

import math
from collections.abc import Callable, Sequence

from mlptools.report.html.charts import LineChart, Phase, PointChart, Points, Timeline
from mlptools.report.html.curves import Curve, curve_charts
from mlptools.runlog.model import RunLog, Span
from mlptools.spec import references, upstream
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.load.results import LoggedRun, Result, commonest
from mlptools.submission.score.result import Score
from mlptools.text import printable

MOST_RUNS_DRAWN = 40
_STEPS_OF_LIMIT = 24


def run_charts(result: Result, score: Score) -> list[LineChart | Timeline | PointChart]:
    """Return each chart that the result has data for."""
    runs = result.runs[:MOST_RUNS_DRAWN]
    curves = [
        Curve(run, printable(run.name), index, len(runs) > 1 and scored.dropped is not None)
        for index, (run, scored) in enumerate(zip(runs, score.runs, strict=False))
    ]
    unit = commonest(run.log.progress_unit for run in runs) or "progress"
    against_time = not benchmark_named(score.benchmark).evaluates_offline
    charts: list[LineChart | Timeline | PointChart | None] = [
        *curve_charts(curves, unit, against_time=against_time),
        _timeline([run for run in runs if run.log.clock]),
        _convergence(result, score),
    ]
    return [chart for chart in charts if chart]


def _timeline(runs: Sequence[LoggedRun]) -> Timeline | None:
    """Return what happened on the clock. Untimed init can be many times as long, so the table of runs has it."""

    def phase(name: str, colour: int, spans_of: Callable[[RunLog], list[Span]]) -> Phase:
        drawn = Phase(name, colour, [], [], [])
        for row, run in enumerate(runs):
            clock = _clock_so_far(run.log)
            for span in spans_of(run.log):
                if span.stop_ms is None or clock.stop_ms is None:
                    continue
                start, stop = max(span.start_ms, clock.start_ms), min(span.stop_ms, clock.stop_ms)
                if 0 < stop - start < math.inf and math.isfinite(start - clock.start_ms):
                    drawn.rows.append(row)
                    drawn.starts.append(round((start - clock.start_ms) / 60_000, 5))
                    drawn.lengths.append(round((stop - start) / 60_000, 5))
        return drawn

    phases = [
        phase("on the clock", 0, lambda log: [_clock_so_far(log)]),
        phase("evaluation", 1, lambda log: log.evaluation_spans),
    ]
    if not phases[0].rows:
        return None
    names = [printable(run.name) for run in runs]
    short_names = [name if len(name) <= 22 else f"...{name[-19:]}" for name in names]
    series = [each for each in phases if each.rows]
    return Timeline("Timeline of each run", "minutes from run_start", names, short_names, series)


def _clock_so_far(log: RunLog) -> Span:
    assert log.clock
    return Span(log.clock.start_ms, log.last_ms) if log.clock.stop_ms is None else log.clock


def _convergence(result: Result, score: Score) -> PointChart | None:
    batch_size, benchmark = score.rcp.batch_size, score.benchmark
    points = references.reference_points(result.rcps)
    if not batch_size or not benchmark or not points or not 0 < batch_size < 1e12:
        return None
    sizes = _sizes_around(batch_size, [point.batch_size for point in references.pruned(points)])
    limits = {size: limit for size in sizes if (limit := references.limit_for(result.rcps, size))}

    converged = {
        printable(run.name): scored.convergence
        for run, scored in zip(result.runs, score.runs, strict=True)
        if scored.convergence is not None and math.isfinite(scored.convergence)
    }
    means = [mean for mean in [score.rcp.mean] if mean is not None and math.isfinite(mean)]
    series = [
        Points("reference mean", 0, list(limits), [limit.mean for limit in limits.values()], "line"),
        Points("RCP minimum", 1, list(limits), [limit.minimum for limit in limits.values()], "dashes"),
        Points("runs", 2, [batch_size] * len(converged), list(converged.values()), labels=list(converged)),
        Points("runs' trimmed mean", 7, [batch_size] * len(means), means, "tick"),
    ]
    unit = "samples" if benchmark in upstream.rcp_tables().counted_in_samples else "epochs or samples"
    caption = "Convergence against the reference (RCP)"
    return PointChart(caption, "global batch size", f"{unit} to converge", [each for each in series if each.x])


def _sizes_around(batch_size: float, known: Sequence[float]) -> list[float]:
    """Return the batch sizes at which to draw the limit, given those that have a reference."""
    # The neighbouring references only, or far larger batch sizes would flatten the part that matters.
    low = max((size for size in known if size < batch_size), default=batch_size)
    high = min((size for size in known if size > batch_size), default=known[-1])
    # The limit steps at each reference, as an interpolated one is taken to rest on more runs.
    steps = [round(low + (high - low) * step / _STEPS_OF_LIMIT) for step in range(_STEPS_OF_LIMIT + 1)]
    beside = [size + offset for size in known for offset in (-1, 0, 1)]
    return sorted(size for size in {*steps, *beside, batch_size} if low <= size <= high)
