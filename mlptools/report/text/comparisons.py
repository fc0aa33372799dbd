"""A comparison as text."""

from collections.abc import Callable, Iterator
from typing import Any

from mlptools.analysis.compare import Comparison
from mlptools.analysis.sides import Side
from mlptools.report.columns import of_rows
from mlptools.report.terminal import Paint
from mlptools.report.text.amounts import amount_text, period_for
from mlptools.report.text.comparison_notes import comparison_notes
from mlptools.report.text.gaps import (
    GAP_LABELS,
    RATIO_LABELS,
    gap_figures,
    gap_sentence,
    gate_sentence,
    letter,
    ratio_figures,
    ratios_across_scales,
    time_unit,
)
from mlptools.report.text.layout import table_lines
from mlptools.text import clip, count, printable, show

Rows = list[list[str]]  # each with its label first


def comparison_lines(comparison: Comparison, paint: Paint) -> Iterator[str]:
    """Yield the sides, a sentence for each gap, the figures behind them, and the settings that differ."""
    sides, letters = comparison.sides, [letter(index) for index in range(len(comparison.sides))]
    for name, side in zip(letters, sides, strict=True):
        about = f"{side.benchmark or 'no benchmark'}, {runs_text(side)}"
        yield f"{paint(name, 'bold')}: {printable(f'{side.path} ({about})')}"
    yield ""
    yield from (paint(gap_sentence(comparison, index), "bold") for index in range(1, len(sides)))
    tables = [
        _gap_rows(comparison),
        ratio_rows(comparison),
        [["Means of the runs that count", *letters], *figure_rows(comparison)],
        [["Settings that differ", *letters], *setting_rows(comparison)] if comparison.settings else [],
    ]
    for rows in filter(None, tables):
        yield from ("", *table_lines(of_rows(rows), paint))
    if notes := list(comparison_notes(comparison)):
        yield ""
        yield from (f"{paint('note', 'note')}: {printable(note)}" for note in notes)
    if comparison.fail_if_slower is not None:
        yield ""
        for index, gap in enumerate(comparison.gaps, 1):
            verdict = paint("FAIL", "fail") if gap.fails_gate else paint("PASS", "pass")
            yield f"{verdict}: {gate_sentence(gap, index, comparison.fail_if_slower)}"


def runs_text(side: Side) -> str:
    """Return how many runs a side has, and how far they have come if it is not finished."""
    so_far = "" if side.is_finished else f", {amount_text(side.progress_so_far)} {side.progress_unit} so far"
    return f"{count(side.runs, 'run')}{so_far}"


def ratio_rows(comparison: Comparison) -> Rows:
    """Return a heading and a row for each cause, with a column for each side of another scale than the first."""
    indices = range(1, len(comparison.sides))
    columns = [
        [letter(index), *ratio_figures(ratios)]
        for index in indices
        if (ratios := ratios_across_scales(comparison, index))
    ]
    return _beside(["From A's time to that of", *RATIO_LABELS], columns)


def figure_rows(comparison: Comparison) -> Rows:
    """Return a row for each figure that any side has."""
    sides, unit, time = comparison.sides, comparison.sides[0].progress_unit, time_unit(comparison)

    def row(label: str, field: str, spell: Callable[[Any], str] = amount_text, factor: float = 1) -> Rows:
        values = [getattr(side, field) for side in sides]
        cells = ["-" if value is None else spell(value * factor) for value in values]
        return [[label, *cells]] if any(value is not None for value in values) else []

    def time_row(label: str, field: str) -> Rows:
        return row(label, field, "{:.2f}".format, time.factor)

    def rate_row(field: str, ending: str = "") -> Rows:
        period = period_for(getattr(side, field) for side in sides)
        return row(f"{unit} {period.name}{ending}", field, factor=period.factor)

    are_finished = all(side.is_finished for side in sides)
    is_by_pace = not all(side.is_finished or side.is_projected for side in sides)
    are_steps_short = all((side.step_seconds or 0) < 0.01 for side in sides)
    efficiencies = [f"{gap.scaling_efficiency:.1%}" if gap.scaling_efficiency else "-" for gap in comparison.gaps]
    return [
        *(time_row(f"projected score in {time.name}", "projected_minutes") if is_by_pace else []),
        *time_row(
            time.name + ("" if are_finished else f" for equal {unit}" if is_by_pace else " of a whole run"), "minutes"
        ),
        *(time_row("  before scaling", "raw_minutes") if any(side.is_finished for side in sides) else []),
        *time_row("  training", "train_minutes"),
        *time_row("  evaluation", "eval_minutes"),
        *time_row("  other", "other_minutes"),
        *row(f"{unit} needed" if are_finished else f"{unit} in that time", "progress"),
        *rate_row("throughput"),
        *([] if are_finished else row("  noise (standard error)", "noise", "{:.2%}".format)),
        *row(f"{'milli' * are_steps_short}seconds a step (median)", "step_seconds", factor=1000**are_steps_short),
        *row("accelerators", "accelerators", str),
        *rate_row("throughput_per_accelerator", " on each"),
        *([["scaling efficiency beside A", "-", *efficiencies]] if set(efficiencies) != {"-"} else []),
    ]


def setting_rows(comparison: Comparison) -> Rows:
    """Return a row for each setting that differs, with its values as the logs spell them."""
    return [
        [clip(each.key), *("-" if value is None else show(value) for value in each.values)]
        for each in comparison.settings
    ]


def _gap_rows(comparison: Comparison) -> Rows:
    indices = [index for index in range(1, len(comparison.sides)) if not ratios_across_scales(comparison, index)]
    columns = [[f"{letter(index)} - A", *gap_figures(comparison, index)] for index in indices]
    return _beside([f"Gap in {time_unit(comparison).name}", *GAP_LABELS], columns)


def _beside(labels: list[str], columns: Rows) -> Rows:
    return [list(row) for row in zip(labels, *columns, strict=True)] if columns else []
