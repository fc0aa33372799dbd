"""Advice on whether the logs agree with the folder, system file and configuration that describe them."""

import fnmatch
import os
import re
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.submission.advice import FolderTree, ScoredResult, about, which_runs
from mlptools.submission.load.results import LoggedRun, Result
from mlptools.submission.load.system import read_system
from mlptools.text import clip, listing, natural_order, show

# The first word that a status holds names it.
_STATUSES = {
    "preview": "preview",
    "research": "research",
    "rdi": "research",
    "cloud": "cloud",
    "onprem": "on-premise",
    "available": "available",
}
_AVAILABLE = {"cloud", "on-premise", "available"}


@advice(
    "disagreement",
    "warning",
    why="The logs name another organisation, division, status or benchmark than their system file or folder "
    "does. A status is only a note if both say that the system is available.",
    fix="Correct whichever is wrong.",
)
@about(ScoredResult)
def disagreement(subject: ScoredResult) -> Iterator[Remark]:
    result = subject.result
    runs = result.runs
    if odd := [run for run in runs if run.result.benchmark not in (None, result.benchmark)]:
        in_logs = f"submission_benchmark is {odd[0].result.benchmark} in {which_runs(odd, result)}"
        yield Remark(f"{in_logs}, in a folder of {result.benchmark}", key="submission_benchmark")
    system = read_system(result.folder.system_file)
    if system is None:
        return
    for name, field in (("division", "division"), ("org", "submitter")):
        if odd := [run for run in runs if _is_another(run.log.submission.get(name), system.get(field))]:
            yield Remark(_both_sides(result, odd, name, field, system[field]), key=f"submission_{name}")
    yield from _other_status(result, system.get("status"))


def _both_sides(result: Result, odd: list[LoggedRun], name: str, field: str, described: object) -> str:
    """Say what the odd runs log as submission_<name>, and what the system file has in its field."""
    in_logs = f"submission_{name} is {show(odd[0].log.submission[name])} in {which_runs(odd, result)}"
    return f"the logs and the system file disagree: {in_logs}, but {field} is {show(described)}"


def _other_status(result: Result, status: object) -> Iterator[Remark]:
    described = _status_named(status)
    for run in result.runs if described else ():
        logged = _status_named(value := run.log.submission.get("status"))
        both_available = {logged, described} <= _AVAILABLE
        if logged not in (None, described) and not (both_available and "available" in (logged, described)):
            odd = [each for each in result.runs if each.log.submission.get("status") == value]
            message = _both_sides(result, odd, "status", "status", status)
            yield Remark(message, key="submission_status", severity="note" if both_available else None)
            return


def _status_named(value: object) -> str | None:
    """Return which status a value means, however its round spells it."""
    letters = re.sub("[^a-z]", "", value.lower()) if isinstance(value, str) else ""
    return next((status for word, status in _STATUSES.items() if word in letters), None)


def _is_another(logged: object, described: object) -> bool:
    if not isinstance(logged, str) or not isinstance(described, str) or "placeholder" in logged.lower():
        return False
    words = [re.findall(r"[^\W_]+", name.lower()) for name in (logged, described)]
    one, other = map("".join, words)
    return one not in other and other not in one and set(words[0]) != set(words[1])


@advice(
    "missing-config",
    "warning",
    why="The file that config_filename names is not in the organisation's folder.",
    fix="Add it under benchmarks/.",
)
@about(ScoredResult)
def missing_config(subject: ScoredResult) -> Iterator[Remark]:
    logged = (run.log.settings.get("config_filename") for run in subject.result.runs)
    for name in sorted({name for name in logged if isinstance(name, str) and name}):
        if subject.file_names is not None and os.path.basename(name) not in subject.file_names:
            message = f"config_filename is {show(name)}, but the submission has no such file"
            yield Remark(message, key="config_filename")


@advice(
    "unused-system",
    "warning",
    why="A system file has no result, so it is left over, or its results are missing or under another name.",
    fix="Remove the file, or add its results under results/<the file's name without .json>/.",
)
@about(FolderTree)
def unused_system(tree: FolderTree) -> Iterator[Remark]:
    """Find the system files that no result belongs to, in one remark for the organisation."""
    systems, used = os.path.join(tree.path, "systems"), {result.folder.system_file for result in tree.results}
    names = [name for folder, _, files in tree.folders if folder == systems and used for name in files]
    unused = [name for name in names if fnmatch.fnmatch(name, "[!.]*.json") and os.path.join(systems, name) not in used]
    if unused:
        files = listing([clip(name) for name in sorted(unused, key=natural_order)], most=4)
        yield Remark(f"there is no result for {files}", path=systems)
