"""A log, a result, an organisation or a round as a page."""

import os
from collections import Counter
from collections.abc import Sequence

from mlptools.check.summary import CheckSummary
from mlptools.report.html.anchors import anchors
from mlptools.report.html.document import render_document
from mlptools.report.html.findings import entries_by_result, pairs_by_other_path, rows_concerned, tally_by_rule
from mlptools.report.html.overview import benchmark_views, results_table
from mlptools.report.html.section import Section
from mlptools.report.selection import GRADES
from mlptools.report.text.checks import forecast_line
from mlptools.report.text.scores import odds_words, scaled_words, score_words
from mlptools.spec.upstream import release
from mlptools.submission.load.results import Result
from mlptools.submission.score.result import Score
from mlptools.text import count

_MOST_UNFOLDED = 3  # with more results, each one's charts are drawn only once it is opened


def render_page(
    path: str, summary: CheckSummary, scored: Sequence[tuple[Result, Score]], previous: str | None = None
) -> str:
    """Return the page about what a path holds. `previous` is the earlier round that it was compared with."""
    title = os.path.basename(os.path.abspath(path))
    root = path if os.path.isdir(path) else os.path.dirname(path)
    folders = {folder.path: folder for folder in summary.folders if folder.kind in ("result", "skipped")}
    results = [result for result, _ in scored]
    entries = entries_by_result(summary, results)
    sections = [
        Section(
            anchor,
            title if os.path.isfile(path) else _relative(score.path, root),
            result,
            score,
            folders.get(result.folder.path),
            entries[index],
        )
        for index, (anchor, (result, score)) in enumerate(zip(anchors(results, root), scored, strict=True))
    ]
    every_entry = [entry for own in entries.values() for entry in own]
    grades = Counter(entry.grade for entry in every_entry)
    return render_document(
        "page.html.jinja",
        title=title,
        root=root,
        summary=summary,
        passes=_passes(summary),
        grades={grade: count(grades[grade], grade) for grade in reversed(GRADES) if grades[grade]},
        rules=tally_by_rule(every_entry),
        release=release(),
        previous=previous and os.path.basename(os.path.abspath(previous)),
        rulesets=sorted({str(result.ruleset) for result, _ in scored}),
        is_official=all(log.official for log in summary.logs),
        is_one_log=os.path.isfile(path),
        is_unfolded=len(sections) <= _MOST_UNFOLDED,
        results=results_table(sections, root),
        findings=entries[None],
        rows_concerned=rows_concerned(entries[None], results),
        benchmarks=benchmark_views(sections) if len(sections) > 1 else [],
        sections=sections,
        by_path={section.score.path: section for section in sections},
        pairs=pairs_by_other_path(sections),
        relative=_relative,
        count=count,
        odds_words=odds_words,
        scaled_words=scaled_words,
        score_words=score_words,
        forecast_line=forecast_line,
    )


def _passes(summary: CheckSummary) -> list[str]:
    results = [folder.verdict == "pass" for folder in summary.folders if folder.kind == "result"]
    verdicts = {"result": results, "log": [log.ok for log in summary.logs]}
    return [f"{sum(own)} of {count(len(own), noun)} pass" for noun, own in verdicts.items() if len(own) > 1]


def _relative(path: str, root: str) -> str:
    relative = os.path.relpath(path, root or os.curdir).removeprefix("results" + os.sep)
    return os.path.basename(os.path.abspath(path)) if relative == os.curdir else relative
