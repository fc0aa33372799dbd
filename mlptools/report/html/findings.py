"""The findings as the page lists them: by result, with the results that a finding pairs."""

from collections import defaultdict
from collections.abc import Sequence

from mlptools.check.findings import PairFinding
from mlptools.check.summary import CheckSummary
from mlptools.report.formats import Style
from mlptools.report.html.section import Section
from mlptools.report.selection import GRADES, Entry, select
from mlptools.submission.load import Result


def entries_by_result(summary: CheckSummary, results: Sequence[Result]) -> defaultdict[int | None, list[Entry]]:
    """Return every finding, the gravest first, by the index of its result. Those about no result are under None."""
    owners = {path: index for index, each in enumerate(results) for path in (each.folder.path, *each.folder.logs)}
    shown = [(checked.path, entry) for checked, own in select(summary, Style(verbose=True)).shown for entry in own]
    entries = defaultdict(list)
    for path, entry in sorted(shown, key=lambda each: -GRADES.index(each[1].grade)):
        # The check of an organisation or a round can find something about one of its results.
        entries[owners.get(path, owners.get(entry.finding.path))].append(entry)
    return entries


def pairs_by_other_path(sections: Sequence[Section]) -> defaultdict[str, list[tuple[Section, str]]]:
    """Return for a result's folder the results whose findings are about it too, each with the rule."""
    pairs = defaultdict(list)
    for section in sections:
        for entry in section.findings:
            if isinstance(entry.finding, PairFinding):
                pairs[entry.finding.other_path].append((section, entry.finding.rule))
    return pairs
