"""Rules, what they find, and how the rules of a package are found."""

import functools
import importlib
import os
from collections.abc import Callable, Iterable
from typing import Any, Literal

from msgspec import Struct

from mlptools.records.record import Record
from mlptools.text import clip

Severity = Literal["error", "warning", "note"]
Verdict = Literal["pass", "fail"]

_SEVERITY_ORDER = {"error": 0, "warning": 1, "note": 2}


class Finding(Struct, frozen=True, gc=False):
    """One thing found in a log or folder, with its place and what to do about it.

    An error fails the official check; a warning fails only `--strict`; a note is worth knowing.
    """

    rule: str
    severity: Severity
    path: str
    line: int | None
    key: str | None
    message: str
    help: str | None

    @property
    def place(self) -> str:
        """The path, with the line after a colon if there is one."""
        return f"{self.path}:{self.line}" if self.line else self.path


class PairFinding(Finding, frozen=True, gc=False):
    """A finding that is about a second result too, whose folder is `other_path`."""

    other_path: str


class Remark(Struct, frozen=True):
    """What an advice function yields. Its rule and its subject supply what it leaves as None."""

    message: str
    line: int | None = None
    key: str | None = None
    help: str | None = None
    severity: Severity | None = None
    path: str | None = None
    other_path: str | None = None


def at(record: Record, message: str) -> Remark:
    """Return a remark about one record."""
    return Remark(message, record.line, clip(record.key))


Finder = Callable[[Any], Iterable[Remark]]


class Rule(Struct, frozen=True):
    """A kind of finding. `why` and `fix` are its entry in the catalogue; `fix` is also the usual help."""

    name: str
    severity: Severity
    why: str
    fix: str
    section: str | None = None  # of the MLPerf Training rules
    find: Finder | None = None  # for advice; a cause of failure is found by claiming its symptoms

    def found(
        self,
        path: str,
        message: str,
        *,
        line: int | None = None,
        key: str | None = None,
        help: str | None = None,
        severity: Severity | None = None,
        other_path: str | None = None,
    ) -> Finding:
        """Return a finding of this rule. Its help and severity are the rule's own unless they are given."""
        cited = f"{help or self.fix} (training rules {self.section})" if self.section else help or self.fix
        fields = self.name, severity or self.severity, path, line or None, key, message, cited
        return Finding(*fields) if other_path is None else PairFinding(*fields, other_path)


def advice(
    name: str, severity: Severity, *, why: str, fix: str, section: str | None = None
) -> Callable[[Finder], Rule]:
    """Make a rule of the function that finds it. Anywhere in a package of advice, it is then run and catalogued."""
    return lambda find: Rule(name, severity, why, fix, section, find)


@functools.cache
def rules_in(package: str) -> tuple[Rule, ...]:
    """Return the rules that a package's modules define or use, in the order of their files."""
    (folder,) = importlib.import_module(package).__path__
    names = sorted(name[:-3] for name in os.listdir(folder) if name.endswith(".py") and name[0].isalpha())
    values = (value for name in names for value in vars(importlib.import_module(f"{package}.{name}")).values())
    return tuple(dict.fromkeys(value for value in values if isinstance(value, Rule)))


def advise(package: str, subject: Any, path: str) -> list[Finding]:
    """Return what a package's advice finds in its subject, such as a log or a result."""
    return [
        rule.found(
            each.path or path,
            each.message,
            line=each.line,
            key=each.key,
            help=each.help,
            severity=each.severity,
            other_path=each.other_path,
        )
        for rule in rules_in(package)
        if rule.find
        for each in rule.find(subject)
    ]


def by_severity(findings: list[Finding]) -> list[Finding]:
    """Return the findings with errors first and notes last, and otherwise in their order."""
    return sorted(findings, key=lambda finding: _SEVERITY_ORDER[finding.severity])


def has_errors(findings: list[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)
