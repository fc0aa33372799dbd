"""Advice on what the official package checker passes over without failing."""

import fnmatch
import os
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.submission.advice import FolderTree, ScoredResult, Subject
from mlptools.submission.load.results import Result
from mlptools.submission.load.system import read_system
from mlptools.text import count, show


@advice(
    "skipped-check",
    "warning",
    why="The official checker passes over this without failing, so its pass says less than it seems to.",
    fix="Use the official names and places, so that the check runs.",
)
def skipped_check(subject: Subject) -> Iterator[Remark]:
    if isinstance(subject, ScoredResult):
        yield from _misspelt_division(subject.result)
    elif isinstance(subject, FolderTree):
        yield from _misplaced_results(subject)


def _misspelt_division(result: Result) -> Iterator[Remark]:
    division = (read_system(result.folder.system_file) or {}).get("division")
    meant = str(division).strip().lower()
    if division not in (None, "closed") and meant != "open" and result.ruleset.checks_rcp:
        effect = "that turns the official seed and RCP checks off"
        message = f'the system file\'s division is {show(division)}, not "closed": {effect}'
        yield Remark(message, key="division")


def _misplaced_results(tree: FolderTree) -> Iterator[Remark]:
    results, known = os.path.join(tree.path, "results", ""), {result.folder.path for result in tree.results}
    for folder, _, files in tree.folders if tree.is_organisation else ():
        logs = fnmatch.filter(files, "result_*.txt")
        is_misplaced = (folder + os.sep).startswith(results) and folder not in known
        if logs and is_misplaced and os.path.basename(folder) != "pruned_results":  # which HPC's rules provide for
            message = f"the official checker does not look here, and so skips {count(len(logs), 'log')}"
            yield Remark(message, path=folder)
