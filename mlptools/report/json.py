"""Output as one JSON document."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from mlptools.report.formats import Style
from mlptools.spec.upstream import release

if TYPE_CHECKING:
    from mlptools.analysis.compare import Comparison
    from mlptools.analysis.run_rows import RunRows
    from mlptools.check.plan.overview import Overview
    from mlptools.check.summary import CheckSummary
    from mlptools.submission.score.result import Score
    from mlptools.submission.table.summary import Tables

SCHEMA = 1


def check(summary: "CheckSummary", style: Style) -> Iterator[str]:
    """Yield a document with the overall verdict, and the findings of each log and folder."""
    return json_pieces(
        ok=summary.ok,
        logs=summary.logs,
        folders=summary.folders,
        unchecked=summary.unchecked,
        silenced=summary.silenced,
    )


def score(scores: "Sequence[Score]", style: Style) -> Iterator[str]:
    """Yield a document with each result's runs and score."""
    return json_pieces(results=list(scores))


def compare(comparison: "Comparison", style: Style) -> Iterator[str]:
    """Yield a document with the sides, the gaps and the settings that differ."""
    return json_pieces(**structs.asdict(comparison))


def table(tables: "Tables", style: Style) -> Iterator[str]:
    """Yield a document with each table's rows, by the names of their columns, and the notes."""
    documents = []
    for each in tables.tables:
        rows = [dict(zip(each.columns, row.under(each.columns), strict=True)) for row in each.rows]
        kind = {"usage": each.ruleset.usage, "ruleset": each.ruleset.version, "scaling": each.scaling}
        documents.append(kind | {"columns": each.columns, "rows": rows})
    return json_pieces(tables=documents, notes=tables.notes)


def runs(runs: "RunRows", style: Style) -> Iterator[str]:
    """Yield a document with the columns, each run's row by their names, and the notes."""
    blank = dict.fromkeys(runs.columns)
    return json_pieces(columns=runs.columns, rows=[blank | row for row in runs.rows], notes=runs.notes)


def rules(overview: "Overview", style: Style) -> Iterator[str]:
    """Yield a document with a benchmark's settings, the choices that are left, its evaluations and its RCP."""
    return json_pieces(**structs.asdict(overview))


def json_pieces(**fields: Any) -> Iterator[str]:
    """Yield one document with these fields, an item of a list at a time, so that long lists need little memory."""
    yield f'{{"schema": {SCHEMA}, "mlperf_logging": {json.dumps(release())}'
    for name, value in fields.items():
        yield f",\n {json.dumps(name)}: "
        if isinstance(value, list) and value:
            for index, item in enumerate(value):
                yield f"{',' if index else '['}\n  {json.dumps(_plain(item))}"
            yield "]"
        else:
            yield json.dumps(_plain(value))
    yield "}\n"


def _plain(value: Any) -> Any:
    if isinstance(value, Struct):
        value = structs.asdict(value)
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
