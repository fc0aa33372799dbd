"""Runs as text: a line for each, with only the columns that tell them apart."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mlptools.analysis.run_rows import Row, RunRows
from mlptools.report.columns import of_rows
from mlptools.report.terminal import Paint
from mlptools.report.text.amounts import amount_text
from mlptools.report.text.layout import table_lines
from mlptools.runlog.same_value import are_different
from mlptools.text import clip, printable, show

_MEASURES = ("verdict", "minutes", "projected_minutes", "score_minutes", "progress", "throughput", "seed")
_FOR_PROGRAMS = ("usage", "system_name", "model", "accelerator_model_name", "path")


def run_lines(runs: RunRows, paint: Paint) -> Iterator[str]:
    """Yield a header, the runs, and then the facts that all of them share."""
    facts = [
        name for name in runs.facts if name not in _FOR_PROGRAMS and any(row[name] is not None for row in runs.rows)
    ]
    shared = [name for name in facts if name not in _MEASURES and not are_different(row[name] for row in runs.rows)]
    columns = [*(name for name in facts if name not in shared), *_differing_settings(runs)]
    rows = [[printable(row["path"]), *(_text(name, row.get(name)) for name in columns)] for row in runs.rows]
    yield from table_lines(of_rows([["path", *map(clip, columns)], *rows]), paint)
    if shared:
        yield ""
        yield f"All have {', '.join(f'{name} {_text(name, runs.rows[0][name])}' for name in shared)}."


def _differing_settings(runs: RunRows) -> list[str]:
    """Return the settings that differ between runs of one model."""
    by_model: defaultdict[str | None, list[Row]] = defaultdict(list)
    for row in runs.rows:
        by_model[row["model"]].append(row)
    return [
        key for key in runs.settings if any(are_different(row.get(key) for row in own) for own in by_model.values())
    ]


def _text(column: str, value: Any) -> str:
    if value is None:
        return "-"
    if column in _MEASURES and column.endswith("minutes"):
        return f"{value:.3f}"
    if column in ("progress", "throughput"):
        return amount_text(value)
    return clip(value) if isinstance(value, str) else show(value)
