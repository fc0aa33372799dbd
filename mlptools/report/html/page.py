"""One HTML page that needs no network."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from mlptools.check.summary import CheckSummary, FolderResult
from mlptools.errors import import_extra
from mlptools.report.html.plots import figures
from mlptools.report.text.scores import score_words
from mlptools.spec.upstream import release
from mlptools.submission.load import Result
from mlptools.submission.score import Score
from mlptools.text import clip, printable, rounded, show


def render_page(path: str, summary: CheckSummary, scored: Sequence[tuple[Result, Score]]) -> str:
    jinja2 = import_extra("jinja2", "report")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(os.path.dirname(__file__)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    root = path if os.path.isdir(path) else os.path.dirname(path)
    environment.filters["short"] = lambda other: _relative(other, root)
    environment.filters["number"] = lambda value: "" if value is None else rounded(value)

    folders = {folder.path: folder for folder in summary.folders if folder.kind in ("result", "skipped")}
    sections = []
    for result, score in scored:
        folder = folders.get(result.folder.path)
        own_findings = folder.findings if folder else []
        sections.append(
            {
                "score": score,
                "words": score_words(score),
                "verdict": _verdict(result, folder),
                "runs": list(zip(result.runs, score.runs, strict=True)),
                "findings": own_findings + [finding for run in result.runs for finding in run.result.findings],
                "figures": figures(result, score),
                "differences": _differences({run.name: run.hyperparameters for run in result.runs}),
            }
        )
    by_benchmark: dict[str, dict[str, Any]] = {}
    for result, score in scored:
        for run in result.runs[:1]:
            by_benchmark.setdefault(score.benchmark or "", {})[_relative(score.path, root)] = run.hyperparameters
    page: str = environment.get_template("page.html.jinja").render(
        title=os.path.basename(os.path.abspath(path)),
        summary=summary,
        release=release(),
        rulesets=sorted({str(result.ruleset) for result, _ in scored}),
        is_official=all(log.official for log in summary.logs),
        findings=[finding for folder in summary.folders if folder.path not in folders for finding in folder.findings],
        sections=sections,
        comparisons={name: table for name, systems in by_benchmark.items() if (table := _differences(systems))},
    )
    return page


def _verdict(result: Result, folder: FolderResult | None) -> str:
    if folder is None:
        return "pass" if all(run.result.ok for run in result.runs) else "fail"
    return "skipped" if folder.kind == "skipped" else folder.verdict


def _relative(path: str, root: str) -> str:
    relative = os.path.relpath(path, root or os.curdir).removeprefix("results" + os.sep)
    return os.path.basename(os.path.abspath(path)) if relative == os.curdir else relative


def _differences(settings: Mapping[str, Mapping[str, Any]]) -> tuple[list[str], dict[str, list[str]]] | None:
    """The keys whose values differ, and each owner's values for them."""
    keys = sorted({key for own in settings.values() for key in own})
    differing = [key for key in keys if _differ([own[key] for own in settings.values() if key in own])]
    rows = {name: [show(own[key]) if key in own else "" for key in differing] for name, own in settings.items()}
    return ([clip(key) for key in differing], rows) if differing else None


def _differ(values: list[Any]) -> bool:
    return any(value != values[0] and repr(value) != repr(values[0]) for value in values)
