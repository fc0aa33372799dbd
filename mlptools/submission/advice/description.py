"""Advice on whether the logs agree with the folder, system file and configuration that describe them."""

import os
import re
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.submission.advice import ScoredResult, about, run_names
from mlptools.submission.checks.system_file import read_system
from mlptools.text import show


@advice(
    "disagreement",
    "warning",
    why="The logs name another organisation, division or benchmark than their system file or folder does.",
    fix="Correct whichever is wrong.",
)
@about(ScoredResult)
def disagreement(subject: ScoredResult) -> Iterator[Remark]:
    result = subject.result
    runs = result.runs
    if odd := [run for run in runs if run.result.benchmark not in (None, result.benchmark)]:
        message = (
            f"submission_benchmark is {odd[0].result.benchmark} in {run_names(odd)}, in a folder of {result.benchmark}"
        )
        yield Remark(message, key="submission_benchmark")
    system = read_system(result.folder.system_file)
    if system is None:
        return
    for name, field in (("division", "division"), ("org", "submitter")):
        if odd := [run for run in runs if _is_another(run.log.submission.get(name), system.get(field))]:
            key = f"submission_{name}"
            in_logs = f"{key} is {show(odd[0].log.submission[name])} in {run_names(odd)}"
            message = f"the logs and the system file disagree: {in_logs}, but {field} is {show(system[field])}"
            yield Remark(message, key=key)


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
