"""Findings as GitHub Actions annotations."""

from mlptools.check.findings import Finding
from mlptools.text import printable

_GITHUB_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def github_annotation(finding: Finding) -> str:
    def escaped(text: str, characters: str = "%") -> str:
        return "".join(f"%{ord(char):02X}" if char in characters else char for char in printable(text))

    place = f"file={escaped(finding.path, '%:,')}" + (f",line={finding.line}" if finding.line else "")
    help = f"%0A{escaped(finding.help)}" if finding.help else ""
    return f"::{_GITHUB_LEVELS[finding.severity]} {place},title={finding.rule}::{escaped(finding.message)}{help}"
