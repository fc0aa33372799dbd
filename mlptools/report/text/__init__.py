"""Text for people to read in a terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mlptools.check.findings import Finding
from mlptools.check.summary import CheckSummary
from mlptools.report.formats import Style
from mlptools.report.selection import is_review, select
from mlptools.report.text.checks import closing_lines, finding_lines, listing_lines

if TYPE_CHECKING:
    from mlptools.analysis.compare import Comparison
    from mlptools.analysis.run_rows import RunRows
    from mlptools.check.plan.overview import Overview
    from mlptools.submission.score.result import Score
    from mlptools.submission.table.summary import Tables


def check(summary: CheckSummary, style: Style) -> Iterator[str]:
    """Yield the findings and the verdicts."""
    return (f"{line}\n" for line in _check_lines(summary, style))


def _check_lines(summary: CheckSummary, style: Style) -> Iterator[str]:
    selection = select(summary, style)
    if style.statistics or is_review(summary):
        from mlptools.report.text.review import review_lines, tally_lines  # one log does not pay for loading rich

        tally = list(tally_lines(selection, style.paint))
        if style.statistics:
            yield from tally
        else:
            yield from review_lines(selection, style)
            yield from ("", *tally, "") if tally else ()
    elif not style.followed:
        yield from listing_lines(summary, selection, style)
    yield from closing_lines(summary, selection, style.paint, style.strict)


def follow(finding: Finding, style: Style) -> Iterator[str]:
    """Yield one finding with its help."""
    return (f"{line}\n" for line in finding_lines(finding, style.paint))


def score(scores: "Sequence[Score]", style: Style) -> Iterator[str]:
    """Yield a paragraph for each result: its runs, its RCP check and its score."""
    from mlptools.report.text.scores import score_lines  # checking a log does not pay for loading submission/

    yield "\n\n".join("\n".join(score_lines(each, style.paint)) for each in scores) + "\n"


def compare(comparison: "Comparison", style: Style) -> Iterator[str]:
    """Yield which side is faster and why, with the figures behind that."""
    from mlptools.report.text.comparisons import comparison_lines

    return (f"{line}\n" for line in comparison_lines(comparison, style.paint))


def table(tables: "Tables", style: Style) -> Iterator[str]:
    """Yield a ranking for each benchmark."""
    from mlptools.report.text.tables import table_paragraphs

    yield "\n".join(paragraph for each in tables.tables for paragraph in table_paragraphs(each, style.paint))


def runs(runs: "RunRows", style: Style) -> Iterator[str]:
    """Yield a line for each run."""
    from mlptools.report.text.run_lines import run_lines

    return (f"{line}\n" for line in run_lines(runs, style.paint))


def rules(overview: "Overview", style: Style) -> Iterator[str]:
    """Yield what a benchmark must log, and what follows from a batch size."""
    from mlptools.report.text.overview import rules_lines

    return (f"{line}\n" for line in rules_lines(overview))
