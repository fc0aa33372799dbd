"""What reviewers look for in a submission and the official package checker does not, with a file for each topic.

A function under `@advice(...)` and `@about(...)` one of the subjects below is run and catalogued.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from msgspec import Struct

from mlptools.check.findings import Finder, Finding, advise
from mlptools.check.symptoms import Symptoms
from mlptools.submission.advice.known_logs import Overlap
from mlptools.submission.load.discover import UNREADABLE_PATH
from mlptools.submission.load.results import LoggedRun, Result
from mlptools.submission.score.result import Score
from mlptools.text import listing


class ScoredResult(Struct):
    """One result, with the names of the files in its organisation's folder if it has one."""

    result: Result
    score: Score
    file_names: Collection[str] | None
    also_in: Sequence[Overlap] = ()  # results that were checked before it and share runs with it
    submitted_before: Sequence[Overlap] = ()  # likewise, of an earlier round


class SystemFiles(Struct):
    """An organisation's system files, or that of a result which is checked alone, in a round that prescribes fields."""

    by_path: dict[str, dict[str, Any]]


class FolderTree(Struct):
    """An organisation's folder, or what lies outside any organisation in the folder that was asked about."""

    path: str
    is_organisation: bool
    folders: list[tuple[str, list[str], list[str]]]  # as os.walk gives them
    results: list[Result]
    checked_logs: Collection[str]


Subject = ScoredResult | FolderTree | SystemFiles


def about(kind: type) -> Callable[[Finder], Finder]:
    """Limit a piece of advice to one kind of subject."""
    return lambda find: lambda subject: find(subject) if isinstance(subject, kind) else ()


def advice_on(subject: Subject, path: str, reported: Collection[Finding]) -> list[Finding]:
    """Return the advice on a subject, without what a finding already `reported` on the same thing explains."""
    found = Symptoms(advise(__name__, subject, path))
    for cause in reported:
        found.claim(functools.partial(_repeats, cause))
    return found


def _repeats(cause: Finding, symptom: Finding) -> bool:
    is_same_thing = (cause.path, cause.key) == (symptom.path, symptom.key)
    return is_same_thing and (cause.key is not None or cause.rule == UNREADABLE_PATH.name)


def run_names(runs: list[LoggedRun]) -> str:
    return listing([run.name for run in runs], most=4)


def which_runs(runs: list[LoggedRun], result: Result) -> str:
    """Return the runs' names, or "every log" if they are all that the result has."""
    return "every log" if len(runs) == len(result.runs) else run_names(runs)
