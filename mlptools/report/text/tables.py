"""A round's table as text. A column for each benchmark fits no terminal, so each benchmark gets a ranking."""

import itertools
import math
from collections.abc import Iterator, Sequence

from mlptools.report.columns import Column, filled, words
from mlptools.report.terminal import Paint
from mlptools.report.text.layout import table_lines
from mlptools.submission.table.summary import Row, Table
from mlptools.submission.table.values import PARALLELISMS, PRECISIONS, Value, Values
from mlptools.text import printable

_FIGURES = {  # each metric's heading and format
    "time_to_train": ("minutes", ".3f"),
    "time_to_train_all": ("minutes", ".3f"),
    "number_of_models": ("models", ".0f"),
    "instance_scale": ("logged scale", ".0f"),
    "Energy": ("joules", ",.0f"),
    "GBS": ("batch", ".0f"),
    "samples_to_converge": ("converged at", ".9g"),
    "RCP": ("RCP", ""),
    "rcp_scaling_factor": ("factor", ".4f"),
}
_NAMES = ("submitter", "system", "accelerator")


def table_paragraphs(table: Table, paint: Paint) -> Iterator[str]:
    """Yield a paragraph for each division and benchmark that has results, the fastest first."""
    metrics = set(table.metrics)
    scaling = f", {table.scaling} scaling" if table.ruleset.has_weak_scaling else ""
    for division, group in itertools.groupby(table.rows, lambda row: row.system["division"]):
        rows = list(group)
        for benchmark in table.ruleset.benchmarks:
            entries = [(row, row.results[benchmark]) for row in rows if benchmark in row.results]
            if entries:
                entries.sort(key=lambda entry: _minutes(entry[1]))
                columns = _columns([_texts(row, result, metrics) for row, result in entries])
                title = f"{benchmark}: {table.ruleset}, {printable(str(division or 'no division'))}{scaling}"
                yield "\n".join([paint(title, "bold"), *table_lines(columns, paint, indent="  ")]) + "\n"


def _minutes(result: Values) -> float:
    minutes = result.get("time_to_train", result.get("time_to_train_all"))
    return math.inf if minutes is None else float(minutes)


def _texts(row: Row, result: Values, metrics: set[str]) -> dict[str, str]:
    """Return a result's text under each heading."""
    system = row.system
    texts = {
        "submitter": _text(system["submitter"]),
        "system": _text(system["system"]),
        "accelerator": _text(system["accelerator_model_name"]),
        "count": _text(system["accelerators_count"] or None),
    }
    texts |= {heading: _text(result[key], spec) for key, (heading, spec) in _FIGURES.items() if key in metrics}
    texts["minutes"] = texts["minutes"] or "no score"
    for heading, parts in (("linear/attn/comm", PRECISIONS), ("TP/PP/CP/EP", PARALLELISMS)):
        if metrics.issuperset(parts):
            values = [_text(result[key]) for key in parts]
            texts[heading] = "/".join(value or "-" for value in values) if any(values) else ""
    return texts


def _text(value: Value, spec: str = "") -> str:
    return "" if value is None else printable(" ".join(format(value, spec).split()))


def _columns(entries: Sequence[dict[str, str]]) -> list[Column]:
    kinds = {heading: "name" if heading in _NAMES else "number" for heading in entries[0]}
    return filled(*(words(heading, [entry[heading] for entry in entries], kind) for heading, kind in kinds.items()))
