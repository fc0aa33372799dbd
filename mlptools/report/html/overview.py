"""Several results side by side: their table, and each benchmark's plot and differing hyperparameters."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct, structs

from mlptools.report.columns import Cell, Column, differences, filled, numbers, words
from mlptools.report.html.charts import SHAPES, PointChart, Points
from mlptools.report.html.section import Section
from mlptools.submission.score.result import Score
from mlptools.text import printable


class BenchmarkView(Struct, frozen=True):
    """The results of one benchmark in one round. `not_drawn` counts those that the chart cannot place."""

    name: str
    rows: list[int]  # of the table of results
    is_weak_scaling: bool
    chart: PointChart | None
    not_drawn: int
    differences: list[Column]


def results_table(sections: Sequence[Section], root: str) -> list[Column]:
    """Return a row for each result. The round and the division have a column only where they vary."""
    scores = [section.score for section in sections]
    factors = [None if score.minutes is None else score.scaling_factor for score in scores]
    accelerators = [
        Cell(each.accelerator or "", alias=each.accelerator and each.plain_accelerator) for each in sections
    ]
    return filled(
        words("Organisation", [each.organisation for each in sections], "short-name"),
        _systems(sections, root),
        Column("Accelerator", "name", accelerators),
        numbers("Count", [each.accelerators for each in sections]),
        words("Benchmark", [each.benchmark for each in sections], "whole"),
        words("Round", _if_varied([str(each.result.ruleset) for each in sections])),
        words("Division", _if_varied([each.division for each in sections]), "whole"),
        words("Verdict", [each.verdict for each in sections], "badges"),
        Column("Errors", "number", [Cell(str(each.count("error") or ""), each.count("error")) for each in sections]),
        numbers("Warnings", [each.count("warning") for each in sections]),
        Column("Runs", "number", [Cell(_runs(score), len(score.runs)) for score in scores]),
        _scores(sections),
        numbers("Factor", factors if set(factors) - {None, 1} else [], 4),
        numbers("Joules", [score.energy_joules for score in scores]),
        words("RCP", ["waived" if score.rcp.waived else score.rcp.verdict for score in scores], "badges"),
    )


def _systems(sections: Sequence[Section], root: str) -> Column:
    """Return a link to each result by its system's name, with its folder where two rows would look the same."""
    keys = [(each.organisation, each.system, each.accelerators, each.benchmark) for each in sections]
    rows = Counter(keys)
    cells = [
        Cell(
            each.system or each.name,
            link=each.anchor,
            remark=each.name if each.system and rows[key] > 1 else None,
            alias=os.path.relpath(each.score.path, root or os.curdir),
        )
        for each, key in zip(sections, keys, strict=True)
    ]
    return Column("System" if any(each.system for each in sections) else "Result", "name", cells)


def _scores(sections: Sequence[Section]) -> Column:
    """Return each result's score. The unit is in the heading, or where there are two, under each number."""
    units = {each.unit for each in sections if each.merit is not None}
    cells = [
        structs.replace(
            cell,
            is_rate=each.result.is_weak_scaling,
            remark=each.unit if len(units) > 1 else None,
            alias=str(each.score.minutes) if each.result.is_weak_scaling else None,
        )
        if cell.number is not None
        else cell
        for each, cell in zip(sections, numbers("", [each.merit for each in sections], 3).cells, strict=True)
    ]
    return Column(f"Score, {units.pop()}" if len(units) == 1 else "Score", "number", cells)


def _if_varied(values: list[str]) -> list[str]:
    return values if len(set(values)) > 1 else []


def _runs(score: Score) -> str:
    return f"{len(score.runs)} of {score.required_runs}" if score.provisional else str(len(score.runs))


def benchmark_views(sections: Sequence[Section]) -> list[BenchmarkView]:
    """Return a view of each benchmark, by name. Results of different rounds are kept apart."""
    has_several_rounds = len({str(each.result.ruleset) for each in sections}) > 1
    by_name: defaultdict[str, dict[int, Section]] = defaultdict(dict)
    for row, each in enumerate(sections):
        if each.result.runs:
            by_name[f"{each.benchmark}, {each.result.ruleset}" if has_several_rounds else each.benchmark][row] = each
    # The looks are shared out over the whole page, so that an accelerator has the same on every chart.
    accelerators = sorted({each.plain_accelerator for each in sections if _can_be_plotted(each)})
    return [_view(name, own, accelerators) for name, own in sorted(by_name.items())]


def _view(name: str, by_row: dict[int, Section], accelerators: list[str]) -> BenchmarkView:
    sections = list(by_row.values())
    plotted = list(filter(_can_be_plotted, sections))
    chart = _scaling_chart(name, plotted, accelerators) if plotted else None
    columns = differences([each.result.runs[0].hyperparameters for each in sections])
    names = Column("Result", "name", [Cell(each.name, link=each.anchor) for each in sections])
    is_weak, not_drawn = sections[0].result.is_weak_scaling, len(sections) - len(plotted)
    return BenchmarkView(name, list(by_row), is_weak, chart, not_drawn, [names, *columns] if columns else [])


def _can_be_plotted(section: Section) -> bool:
    return bool(section.accelerators and section.merit and 0 < section.merit < math.inf)


def _scaling_chart(name: str, sections: Sequence[Section], accelerators: list[str]) -> PointChart:
    """Return the scores against the number of accelerators. An accelerator's place in the list gives its look."""
    series: dict[str, Points] = {}
    failing = Points("fails its check", 0, [], [], "crosses")
    for each in sorted(sections, key=lambda each: (each.plain_accelerator, each.division == "open")):
        assert each.accelerators and each.merit
        look, is_open = accelerators.index(each.plain_accelerator), each.division == "open"
        model = each.plain_accelerator + (", open division" if is_open else "")
        shape = list(SHAPES)[look % len(SHAPES)]
        own = series.setdefault(model, Points(model, look, [], [], shape=shape, is_hollow=is_open))
        failure = ", which fails its check" if each.verdict == "fail" else ""
        own.labels.append(f"{each.organisation}: {each.system or printable(each.name)}{failure}")
        for points in (own, failing) if failure else (own,):
            points.x.append(each.accelerators)
            points.y.append(each.merit)
    caption = f"{name}: higher is better" if sections[0].result.is_weak_scaling else name
    drawn = [points for points in (*series.values(), failing) if points.x]
    return PointChart(caption, "accelerators", sections[0].unit, drawn, is_logarithmic=True)
