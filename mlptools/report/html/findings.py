"""The findings as the page lists them: by result and by rule, with the other results that they concern."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from mlptools.check.findings import PairFinding
from mlptools.check.summary import CheckSummary
from mlptools.report.formats import Style
from mlptools.report.html.section import Section
from mlptools.report.selection import GRADES, Entry, select
from mlptools.submission.load.results import Result


def entries_by_result(summary: CheckSummary, results: Sequence[Result]) -> defaultdict[int | None, list[Entry]]:
    """Return every finding, the gravest first, by the index of its result. Those about no result are under None."""
    owners = {path: index for index, each in enumerate(results) for path in (each.folder.path, *each.folder.logs)}
    for folder, sharers in Counter(each.folder.path for each in results).items():
        if sharers > 1:  # loose logs of several benchmarks, none of which has the folder to itself
            del owners[folder]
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


def tally_by_rule(entries: Iterable[Entry]) -> dict[str, list[tuple[str, int]]]:
    """Return how many findings of each grade each rule has. The gravest come first, and then the commonest."""
    counts = Counter((entry.grade, entry.finding.rule) for entry in entries)
    tally = defaultdict(list)
    for grade, rule in sorted(counts, key=lambda each: (-GRADES.index(each[0]), -counts[each], each[1])):
        tally[rule].append((grade, counts[grade, rule]))
    return tally


def rows_concerned(entries: Iterable[Entry], results: Sequence[Result]) -> dict[str, list[int]]:
    """Return for the path of each finding the indices of the results with that system file, or in its organisation."""
    rows = defaultdict(list)
    for index, result in enumerate(results):
        for path in filter(None, (result.folder.system_file, result.folder.organisation)):
            rows[Path(path).absolute()].append(index)
    paths = {entry.finding.path: Path(entry.finding.path).absolute() for entry in entries}
    return {
        name: next((rows[each] for each in (path, *path.parents) if each in rows), []) for name, path in paths.items()
    }
