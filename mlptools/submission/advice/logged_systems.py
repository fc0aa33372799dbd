"""Advice on the system that a job script describes in its log, on a :::SYSJSON line.

Only models and versions are compared, as that line's counts of nodes and accelerators are often wrong.
"""

import re
from collections.abc import Iterator
from typing import Any

from mlptools.check.findings import Remark, advice
from mlptools.spec.accelerators import known_name
from mlptools.spec.system_answers import flattened
from mlptools.submission.advice import ScoredResult, about, run_names
from mlptools.submission.load.results import LoggedRun
from mlptools.submission.load.system import read_system
from mlptools.text import clip, listing, show

_PROCESSOR, _ACCELERATOR, _FRAMEWORK = "host_processor_model_name", "accelerator_model_name", "framework"
_MAIN_FIELDS = (_ACCELERATOR, _PROCESSOR, _FRAMEWORK)
_SOFTWARE = "other_software_stack."
_OPERATING_SYSTEM = "operating_system"  # the container's in a log, and often the host's in a system file
# A framework may be given by its own version or by its container's release, such as 25.04.
_RELEASE = r"(?i)(?<![\d.])(?<!ubuntu)(?<!ubuntu[ -])\d\d\.[01]\d(?!\d)"
_PROCESSOR_MODEL = r"\b(?!\d+[ -]?(?:cores?|[mg]hz|series)\b)[a-z]?\d[a-z]?\d{2,3}[a-z]*\b"  # 8480c, 7v13, 9755


@advice(
    "logged-system",
    "warning",
    why="The logs' :::SYSJSON line names another accelerator, processor or release of the framework than the system "
    "file does. Other versions of libraries and drivers alone are a note, as one file may serve several containers.",
    fix="Correct the system file, or submit the runs under the system that made them.",
)
@about(ScoredResult)
def logged_system(subject: ScoredResult) -> Iterator[Remark]:
    """Find the fields in which none of a result's runs agrees with its system file."""
    described = flattened(read_system(subject.result.folder.system_file) or {})
    logged = _runs_by_answer(subject.result.runs)
    fields = [
        field
        for field, answers in logged.items()
        if field in described and field != _OPERATING_SYSTEM
        if all(_contradicts(field, answer, str(described[field])) for answer in answers)
    ]
    if fields:
        field, *others = fields
        answers = f"{show(next(iter(logged[field])))} in the logs' :::SYSJSON, but {show(described[field])}"
        message = f"{_name(field)} is {answers} in the system file{_also(others)}"
        yield Remark(message, severity=None if field in _MAIN_FIELDS else "note")


@advice(
    "mixed-systems",
    "warning",
    why="A result's runs are made on one system with one framework, but their :::SYSJSON lines differ in a model or "
    "a version.",
    fix="Repeat the runs that differ, or be ready to say why the difference does not matter.",
)
@about(ScoredResult)
def mixed_systems(subject: ScoredResult) -> Iterator[Remark]:
    """Find the fields in which some of a result's runs differ from the others."""
    logged = _runs_by_answer(subject.result.runs)
    if fields := [field for field, answers in logged.items() if _are_mixed(field, list(answers))]:
        field, *others = fields
        rarest, *_, commonest = sorted(logged[field].items(), key=lambda pair: len(pair[1]))
        answers = [f"{show(answer)} in {run_names(runs)}" for answer, runs in (rarest, commonest)]
        yield Remark(f"by their :::SYSJSON, {_name(field)} is {answers[0]}, but {answers[1]}{_also(others)}")


def _runs_by_answer(runs: list[LoggedRun]) -> dict[str, dict[str, list[LoggedRun]]]:
    """Return the runs that give each answer, for each field with a model or a version. The main fields come first."""
    found: dict[str, dict[str, list[LoggedRun]]] = {field: {} for field in _MAIN_FIELDS}
    for run in runs:
        for field, answer in run.system.items():
            if field in _MAIN_FIELDS or field == _OPERATING_SYSTEM or field.startswith(_SOFTWARE):
                found.setdefault(field, {}).setdefault(str(answer), []).append(run)
    return {field: answers for field, answers in found.items() if answers}


def _are_mixed(field: str, answers: list[str]) -> bool:
    """Return whether the runs differ. One program has written all their lines, so software is spelt in one way."""
    if field in (_ACCELERATOR, _PROCESSOR):
        return any(_contradicts(field, one, other) for one in answers for other in answers)
    return len(answers) > 1


def _contradicts(field: str, logged: str, described: str) -> bool:
    """Return whether two answers cannot both be true. A vague one contradicts nothing."""
    if field == _ACCELERATOR:
        names = known_name(logged), known_name(described)
        is_mentioned = re.search(rf"\b{names[0]}\b", described, re.IGNORECASE)  # as in "H100 (GH200 Superchip)"
        return None not in names and names[0] != names[1] and not is_mentioned
    ours: list[Any]
    if field == _PROCESSOR:
        ours, theirs = (re.findall(_PROCESSOR_MODEL, answer.lower()) for answer in (logged, described))
    else:
        pattern = _RELEASE if field == _FRAMEWORK else r"\d+(?:\.\d+)+"
        ours, theirs = ([each.split(".") for each in re.findall(pattern, answer)] for answer in (logged, described))
    return bool(ours and theirs) and not any(a[: len(b)] == b[: len(a)] for a in ours for b in theirs)


def _name(field: str) -> str:
    return clip(field.removeprefix(_SOFTWARE))


def _also(fields: list[str]) -> str:
    return f" (likewise {listing([*map(_name, fields)], most=3)})" if fields else ""
