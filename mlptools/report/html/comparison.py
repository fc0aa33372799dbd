"""A comparison as a page."""

from collections.abc import Sequence
from pathlib import PurePath

from mlptools.analysis.compare import PARTS, Comparison, compare_sources
from mlptools.analysis.sides import Side, Source
from mlptools.report.html.charts import BarChart, Bars
from mlptools.report.html.curves import Curve, curve_charts
from mlptools.report.html.document import render_document
from mlptools.report.html.evaluations import evaluation_tables
from mlptools.report.text.comparison_notes import comparison_notes
from mlptools.report.text.comparisons import figure_rows, ratio_rows, runs_text, setting_rows
from mlptools.report.text.gaps import GAP_LABELS, gap_figures, gap_sentence, letter, ratios_across_scales, time_unit
from mlptools.spec.benchmarks import benchmark_named
from mlptools.text import clip, printable


def render_comparison(sources: Sequence[Source]) -> str:
    """Return the page that compares the sides with the first."""
    comparison = compare_sources(sources)
    first = comparison.sides[0]
    evaluates_offline = benchmark_named(first.benchmark).evaluates_offline
    curves = [
        Curve(
            run, f"{letter(index)}: {printable(run.name)}", index, not any(run is each for each in source.entry.counted)
        )
        for index, source in enumerate(sources)
        for run in source.entry.result.runs
    ]
    return render_document(
        "comparison.html.jinja",
        title=f"Comparison of {clip(first.benchmark or 'runs')}",
        letters=[letter(index) for index in range(len(sources))],
        sides=[(side.path, _summary(side)) for side in comparison.sides],
        short_names=_short_names([side.path for side in comparison.sides]),
        sentences=[gap_sentence(comparison, index) for index in range(1, len(sources))],
        gap_chart=_gap_chart(comparison),
        ratios=ratio_rows(comparison),
        figures=figure_rows(comparison),
        curve_charts=curve_charts(curves, first.progress_unit, against_time=not evaluates_offline),
        evaluation_tables=evaluation_tables((curve.name, curve.run) for curve in curves),
        has_dropped_runs=any(curve.is_faint for curve in curves),
        evaluates_offline=evaluates_offline,
        settings=setting_rows(comparison),
        notes=list(comparison_notes(comparison)),
    )


def _short_names(paths: Sequence[str]) -> list[str]:
    """Return each path without the folders and names that all of them have."""
    parts = [PurePath(path).parts for path in paths]
    shared = {"/"} | set(parts[0]).intersection(*parts)
    return ["/".join(part for part in each if part not in shared) for each in parts]


def _summary(side: Side) -> str:
    runs = runs_text(side)
    return (
        f"{runs} on {side.accelerators} x {clip(side.accelerator)}" if side.accelerators and side.accelerator else runs
    )


def _gap_chart(comparison: Comparison) -> BarChart | None:
    """Return the chart of the gaps to the sides of the first one's scale, if there are any."""
    series, unit = [], time_unit(comparison)
    for index, gap in enumerate(comparison.gaps, 1):
        if not ratios_across_scales(comparison, index):
            times = [round(getattr(gap, part) * unit.factor, 2) for part in (*PARTS, "minutes")]
            series.append(Bars(f"{letter(index)} - A, in {unit.name}", index, times, gap_figures(comparison, index)))
    caption = f"{unit.name.capitalize()} more than A, by cause"
    return BarChart(caption, unit.name, GAP_LABELS, series, ends_with_total=True) if series else None
