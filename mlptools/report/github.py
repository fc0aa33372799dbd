"""Findings as GitHub Actions annotations."""

from collections.abc import Iterator

from mlptools.check.findings import Finding
from mlptools.check.summary import CheckSummary
from mlptools.report.formats import Style
from mlptools.report.selection import everything
from mlptools.report.terminal import unpainted
from mlptools.report.text.checks import closing_lines
from mlptools.text import printable

_GITHUB_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def check(summary: CheckSummary, style: Style) -> Iterator[str]:
    """Yield an annotation for each finding and each path that could not be checked, then the verdict as plain text."""
    if not style.followed:
        yield from map(_annotation, summary.findings())
    for unchecked in summary.unchecked:
        yield _annotation(Finding("not-checked", "error", unchecked.path, None, None, unchecked.reason, None))
    yield from (f"{line}\n" for line in closing_lines(summary, everything(summary), unpainted, style.strict))


def follow(finding: Finding, style: Style) -> Iterator[str]:
    """Yield the annotation for one finding."""
    yield _annotation(finding)


def _annotation(finding: Finding) -> str:
    def escaped(text: str, characters: str = "%") -> str:
        return "".join(f"%{ord(char):02X}" if char in characters else char for char in printable(text))

    place = f"file={escaped(finding.path, '%:,')}" + (f",line={finding.line}" if finding.line else "")
    help = f"%0A{escaped(finding.help)}" if finding.help else ""
    return f"::{_GITHUB_LEVELS[finding.severity]} {place},title={finding.rule}::{escaped(finding.message)}{help}\n"
