"""The outcome of checking any number of logs and folders."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct

from mlptools.check.findings import Finding, Verdict
from mlptools.check.log import LogChecker, LogResult
from mlptools.check.options import CheckOptions
from mlptools.check.parallel import map_in_order
from mlptools.errors import CheckError
from mlptools.records.reader import STANDARD_INPUT


class FolderResult(Struct):
    """The verdict on one folder, with the findings that belong to none of its logs.

    `kind` is "result", "skipped" (by the official checker), "organisation" (with its results) or "folder".
    """

    path: str
    verdict: Verdict
    findings: list[Finding]
    kind: str
    usage: str | None
    ruleset: str | None
    official: bool = True  # as for its logs


class Unchecked(Struct):
    """A path that has no verdict, and why."""

    path: str
    reason: str


class CheckSummary(Struct):
    """The verdicts on all logs and folders that were checked.

    `ok` is the verdict on everything. A log in a result folder may fail without changing it.
    """

    ok: bool = True
    logs: list[LogResult] = []
    folders: list[FolderResult] = []
    unchecked: list[Unchecked] = []
    silenced: dict[str, int] = {}
    failed_alone: set[str] = set()  # the paths of failing logs that were judged by themselves, not as a result's runs

    def add_log(self, log: LogResult) -> None:
        self.logs.append(log)
        self.ok &= log.ok
        if not log.ok:
            self.failed_alone.add(log.path)

    def add_folder(self, folder: FolderResult, when: bool = True) -> None:
        if when:
            self.folders.append(folder)
            self.ok &= folder.verdict == "pass"

    def add_unchecked(self, unchecked: Unchecked) -> None:
        self.unchecked.append(unchecked)
        self.ok = False

    def extend(self, other: "CheckSummary") -> None:
        self.ok &= other.ok
        self.logs += other.logs
        self.folders += other.folders
        self.unchecked += other.unchecked
        self.failed_alone |= other.failed_alone

    @property
    def why_not_official(self) -> str | None:
        """What of the user's own was used in place of the installed release's, if anything was."""
        return next(filter(None, (log.why_not_official for log in self.logs)), None)

    def findings(self) -> Iterator[Finding]:
        for checked in self._everything():
            yield from checked.findings

    def tolerated_logs(self) -> set[str]:
        """Return the paths of the failing logs that their results pass with."""
        failed = {os.path.abspath(folder.path) for folder in self.folders if folder.verdict == "fail"}
        runs = (log.path for log in self.logs if not log.ok and log.path not in self.failed_alone)
        return {path for path in runs if os.path.dirname(os.path.abspath(path)) not in failed}

    def keep(self, is_wanted: Callable[[Finding], bool]) -> None:
        """Drop the findings that are not wanted. No verdict changes."""
        for checked in self._everything():
            checked.findings = list(filter(is_wanted, checked.findings))

    def silence(self, rules: Collection[str]) -> None:
        """Drop the warnings and notes of the named rules, and count them in `silenced`."""
        silenced = Counter(finding.rule for finding in self.findings() if is_silenced(finding, rules))
        self.silenced = dict(sorted(silenced.items()))
        self.keep(lambda finding: not is_silenced(finding, rules))

    def _everything(self) -> list[LogResult | FolderResult]:
        return [*self.logs, *self.folders]


def is_silenced(finding: Finding, rules: Collection[str]) -> bool:
    """Return whether ignoring `rules` hides a finding. An error is never hidden."""
    return finding.rule in rules and finding.severity != "error"


def check_logs(
    paths: Sequence[str], options: CheckOptions, jobs: int | None, on_progress: Callable[[int], None]
) -> CheckSummary:
    """Check each log by itself. `on_progress` is called after each, with the number of logs in all."""
    summary = CheckSummary()
    needs_this_process = any(path == STANDARD_INPUT or path.startswith("/dev/") for path in paths)
    for outcome in map_in_order(functools.partial(_check, options), paths, 1 if needs_this_process else jobs):
        if isinstance(outcome, Unchecked):
            summary.add_unchecked(outcome)
        else:
            summary.add_log(outcome)
        on_progress(len(paths))
    return summary


def _check(options: CheckOptions, path: str) -> LogResult | Unchecked:
    checker = LogChecker(path, options)
    try:
        checker.read_file()
        return checker.finish()
    except CheckError as error:
        return Unchecked(path, str(error))
