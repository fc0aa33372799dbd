"""Choose the findings that a person is shown, and count them."""

import os
import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from mlptools.check.findings import Finding
from mlptools.check.log import LogResult
from mlptools.check.summary import CheckSummary, FolderResult
from mlptools.report.formats import Style

TOLERATED = "tolerated error"  # of a failed run that its result passes with
ROUTINE = "routine note"
GRADES = ("note", TOLERATED, "warning", "error")  # the gravest last
# Accepted results often have these.
ROUTINE_NOTES = frozenset({"eval-schedule", "logged-system", "placeholder", "power-readings", "rcp"})


class Entry(Struct):
    """A finding to show. It stands for the same finding in `more` other logs of its folder."""

    finding: Finding
    grade: str
    more: int = 0


class Selection(Struct):
    """What is shown of each log and folder, and how many entries of each grade are left out."""

    shown: list[tuple[LogResult | FolderResult, list[Entry]]]
    left_out: Counter[str]

    @property
    def entries(self) -> list[Entry]:
        return [entry for _, entries in self.shown for entry in entries]


def is_review(summary: CheckSummary) -> bool:
    """Return whether a whole organisation or more was checked."""
    return any(folder.kind == "organisation" for folder in summary.folders)


def everything(summary: CheckSummary) -> Selection:
    """Return an entry for every finding."""
    tolerated = summary.tolerated_logs()

    def entries(checked: LogResult | FolderResult) -> list[Entry]:
        is_tolerated = checked.path in tolerated
        return [
            Entry(each, TOLERATED if is_tolerated and each.severity == "error" else each.severity)
            for each in checked.findings
        ]

    subjects: list[LogResult | FolderResult] = [*summary.logs, *summary.folders]
    return Selection([(checked, entries(checked)) for checked in subjects], Counter())


def select(summary: CheckSummary, style: Style) -> Selection:
    """Return the findings that the style asks for, with one entry for what the logs of a folder share."""
    selection, is_brief = everything(summary), is_review(summary) and not style.verbose
    firsts: dict[tuple[object, ...], Entry] = {}
    for checked, entries in selection.shown:
        kept = []
        for entry, likeness in zip(entries, _likenesses(checked, entries, is_brief), strict=True):
            if (first := firsts.setdefault(likeness, entry)) is not entry:
                first.more += 1
            elif style.quiet and entry.finding.severity != "error":
                selection.left_out[entry.grade] += 1
            elif is_brief and _is_routine(entry, checked):
                selection.left_out[ROUTINE] += 1
            else:
                kept.append(entry)
        entries[:] = kept
    return selection


def _is_routine(entry: Entry, checked: LogResult | FolderResult) -> bool:
    """Return whether an entry is a note that needs no action. On what fails, any note may explain why."""
    return entry.grade == "note" and entry.finding.rule in ROUTINE_NOTES and checked.verdict == "pass"


def _likenesses(
    checked: LogResult | FolderResult, entries: list[Entry], is_brief: bool
) -> Iterable[tuple[object, ...]]:
    """Yield for each entry a key that is equal in the logs of a folder that share its finding.

    In brief, advice may differ in its numbers, and errors are shared too.
    """
    seen: Counter[tuple[object, ...]] = Counter()
    for entry in entries:
        finding = entry.finding
        is_error = finding.severity == "error"
        is_shared = isinstance(checked, LogResult) and (is_brief or not is_error)
        words = re.sub(r"[\d.]+", "", finding.message) if is_brief and not is_error else finding.message
        likeness = os.path.dirname(checked.path), finding.rule, finding.key, entry.grade, words
        seen[likeness] += 1
        yield (*likeness, seen[likeness]) if is_shared else (id(entry),)
