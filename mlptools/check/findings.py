"""Rules and what they find."""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]
Verdict = Literal["pass", "fail"]

_SEVERITY_ORDER = {"error": 0, "warning": 1, "note": 2}


class Finding(Struct, frozen=True, gc=False):
    """An error fails the official check; a warning fails only `--strict`; a note is worth knowing."""

    rule: str
    severity: Severity
    path: str
    line: int | None
    key: str | None
    message: str
    help: str | None

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


class Rule(Struct, frozen=True):
    """A kind of finding. `why` and `fix` are its entry in the catalogue; `fix` is also the usual help."""

    name: str
    severity: Severity
    why: str
    fix: str
    section: str | None = None  # of the MLPerf Training rules

    def found(
        self,
        path: str,
        message: str,
        *,
        line: int | None = None,
        key: str | None = None,
        help: str | None = None,
        severity: Severity | None = None,
    ) -> Finding:
        cited = f"{help or self.fix} (training rules {self.section})" if self.section else help or self.fix
        return Finding(self.name, severity or self.severity, path, line or None, key, message, cited)


def by_severity(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _SEVERITY_ORDER[finding.severity])


def has_errors(findings: list[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)
