"""The findings on an organisation or a round as text: by result, with the gravest last, and a tally by rule."""

import os
from collections import Counter
from collections.abc import Iterator

from mlptools.check.log import LogResult
from mlptools.check.summary import FolderResult
from mlptools.report.columns import words
from mlptools.report.formats import Style
from mlptools.report.selection import GRADES, Entry, Selection
from mlptools.report.terminal import Paint
from mlptools.report.text.checks import entry_lines
from mlptools.report.text.layout import table_lines
from mlptools.text import printable

_Section = tuple[LogResult | FolderResult, list[Entry]]


def review_lines(selection: Selection, style: Style) -> Iterator[str]:
    """Yield a heading for each folder that fails or has findings, and those findings. Each help comes once."""
    sections = sorted((each for each in _by_folder(selection) if _is_listed(each, style)), key=_gravity)
    last_with_help = {entry.finding.help: entry for _, entries in sections for entry in entries}
    for checked, entries in sections:
        yield _heading(checked, style)
        for entry in entries:
            with_help = last_with_help[entry.finding.help] is entry
            lines = entry_lines(entry, _place(entry, checked.path), style.paint, with_help)
            yield from (f"  {line}" for line in lines)


def tally_lines(selection: Selection, paint: Paint) -> Iterator[str]:
    """Yield how often each rule is shown, with the gravest last."""
    tally = Counter((entry.grade, entry.finding.rule) for entry in selection.entries)
    rows = sorted(tally, key=lambda row: (GRADES.index(row[0]), tally[row], row))
    numbers = words("", [f"{tally[row]:5}" for row in rows], "number")
    grades, rules = words("", [grade for grade, _ in rows], "badges"), words("", [rule for _, rule in rows])
    return table_lines([numbers, grades, rules], paint)


def _by_folder(selection: Selection) -> list[_Section]:
    """Put each run's entries with those of its result, the gravest last."""
    sections = [(each, list(entries)) for each, entries in selection.shown if isinstance(each, FolderResult)]
    results = {os.path.normpath(each.path): entries for each, entries in sections if each.kind in ("result", "skipped")}
    loose: list[_Section] = []
    for log, entries in selection.shown:
        if isinstance(log, LogResult):
            of_result = results.get(os.path.normpath(os.path.dirname(log.path)))
            if of_result is None:
                loose.append((log, entries))
            else:
                of_result += entries
    return [(each, sorted(entries, key=_grade)) for each, entries in [*sections, *loose]]


def _is_listed(section: _Section, style: Style) -> bool:
    checked, entries = section
    return bool(entries) or checked.verdict == "fail" or style.verbose


def _grade(entry: Entry) -> int:
    return GRADES.index(entry.grade)


def _gravity(section: _Section) -> tuple[bool, int, bool]:
    """Return a sort key: by verdict, then by the gravest finding. Of equals, runs are graver than paperwork."""
    checked, entries = section
    return checked.verdict == "fail", max(map(_grade, entries), default=-1), _kind(checked) != "organisation"


def _kind(checked: LogResult | FolderResult) -> str:
    return checked.kind if isinstance(checked, FolderResult) else "log"


def _heading(checked: LogResult | FolderResult, style: Style) -> str:
    path, kind = style.paint(printable(checked.path), "bold"), _kind(checked)
    if checked.verdict == "fail" or (style.verbose and kind in ("result", "organisation", "log")):
        return f"{style.paint(checked.verdict.upper(), checked.verdict)} {path} ({kind})"
    return path


def _place(entry: Entry, heading: str) -> str:
    """Return where a finding is, without the part that its heading gives."""
    finding = entry.finding
    if finding.path == heading:
        return f"line {finding.line}" if finding.line else ""
    return finding.place.removeprefix(os.path.join(heading, ""))
