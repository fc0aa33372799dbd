"""Judging a series of runs as they end, for `mlptools launch --runs`."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from msgspec import structs

from mlptools.check.findings import Finding, Verdict, by_severity
from mlptools.check.log import LogResult
from mlptools.check.options import CheckOptions
from mlptools.check.summary import CheckSummary, FolderResult
from mlptools.console import show, write_all
from mlptools.report import terminal
from mlptools.report.selection import everything
from mlptools.report.text import checks, scores
from mlptools.series.series_verdict import SeriesVerdict, verdict_on
from mlptools.submission.check_folders import judge
from mlptools.submission.checks.result import FAILED_RUNS
from mlptools.submission.load.discover import Layout, ResultFolder, result_files_in, surroundings
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.organisation_cache import OrganisationCache
from mlptools.submission.load.results import LoggedRun, Reading, Result, options_in, read_results
from mlptools.text import count, listing, printable


class SeriesJudge:
    """Checks each run of a series of `runs` in `folder`, and the result that they make, and prints what it finds."""

    def __init__(self, folder: str, runs: int, options: CheckOptions) -> None:
        self._folder, self._runs = ResultFolder(folder, [], *surroundings(folder)), runs
        self.options = options_in(self._folder, SubmissionOptions(logs=options, for_verdict=True))  # to read a log with
        self._states: dict[str, object] = {}  # of the logs, when each was read
        self._already_read: dict[Reading, LoggedRun] = {}
        self._organisation_cache = OrganisationCache()
        self._so_far: SeriesVerdict | None = None
        self._paint = terminal.painter()

    @property
    def can_pass(self) -> bool:
        """False once the result is certain to fail, whatever the remaining runs do."""
        return self._so_far is None or self._so_far.can_pass

    def add(self, log: str, run: LoggedRun) -> bool:
        """Take one more run, which was read with `options`. Return False if it fails, or the result now must."""
        self._show_log(run.result)
        could_pass = self.can_pass
        self._states[log], self._already_read[log, self.options] = _state_of(log), run
        self._so_far = verdict_on(self._result(list(self._states)), self._runs, self.options)
        if (so_far := self._so_far) and not so_far.is_whole:
            show([_progress_line(so_far)])
            if could_pass and not so_far.can_pass:
                errors = [finding.message for finding in so_far.findings if finding.severity == "error"]
                show([f"{self._paint('The result can no longer pass:', 'fail')} {printable('; '.join(errors))}"])
        return run.result.ok and self.can_pass

    def conclude(self) -> bool:
        """Print the verdict on the folder as it is now, and return whether it passes."""
        logs = result_files_in(self._folder.path)
        changed = {log for log in logs if self._states.get(log) != _state_of(log)}
        self._already_read = {each: run for each, run in self._already_read.items() if each[0] not in changed}
        result = self._result(logs)
        for run in result.runs:
            if run.result.path in changed:
                self._show_log(run.result)
        so_far = verdict_on(result, self._runs, self.options)
        if so_far and (so_far.window or not so_far.is_whole):
            summary = self._summary_of_a_part(result, so_far)
        else:
            layout = Layout(results=[result.folder])
            summary = judge(result.folder.path, layout, [result], self.options, cache=self._organisation_cache)
        lines = [*self._score_lines(so_far)] if so_far else []
        lines += self._finding_lines(finding for folder in summary.folders for finding in folder.findings)
        lines += checks.closing_lines(summary, everything(summary), self._paint, strict=False)
        write_all(f"{line}\n" for line in lines)
        return summary.ok

    def _result(self, logs: list[str]) -> Result:
        group = [structs.replace(self._folder, logs=logs)], self.options.logs.usage
        cache, known = self._organisation_cache, self._already_read
        return read_results([group], self.options, lambda _: None, cache, already_read=known)[0]

    def _summary_of_a_part(self, result: Result, so_far: SeriesVerdict) -> CheckSummary:
        """Return the verdict on a series that was asked for with fewer or more runs than a result has, or was cut."""
        summary, findings = CheckSummary(), by_severity(so_far.findings)
        for run in result.runs:
            summary.add_log(run.result)
        if so_far.drops_runs and len(result.runs) >= self._runs:
            summary.ok = True  # the findings say whether a failed run is tolerated
            summary.failed_alone.clear()
        else:
            findings = [each for each in findings if each.severity == "error" or each.rule != FAILED_RUNS.name]
        score, kind = so_far.score, "result" if so_far.is_whole else "folder"
        verdict: Verdict = "pass" if so_far.can_pass else "fail"
        folder = FolderResult(score.path, verdict, findings, kind, score.usage, score.ruleset)
        summary.add_folder(folder, when=so_far.is_whole or bool(findings))
        return summary

    def _show_log(self, checked: LogResult) -> None:
        show([*self._finding_lines(checked.findings), checks.verdict_line(checked, self._paint)])

    def _score_lines(self, so_far: SeriesVerdict) -> Iterator[str]:
        if window := so_far.window:
            names = listing([*map(printable, window)], most=len(window))
            yield f"A result has {count(len(window), 'run')}. The median window (§12.1), to submit, is {names}"
        if so_far.is_whole:
            yield from scores.score_lines(so_far.score, self._paint)

    def _finding_lines(self, findings: Iterable[Finding]) -> Iterator[str]:
        for finding in findings:
            yield from checks.finding_lines(finding, self._paint)


def _state_of(log: str) -> object:
    with contextlib.suppress(OSError):
        status = os.stat(log)
        return status.st_size, status.st_mtime_ns
    return "unreadable"


def _progress_line(so_far: SeriesVerdict) -> str:
    score, rcp = so_far.score, so_far.score.rcp
    kind = "score" if so_far.drops_runs else "mean time"
    parts = [f"no {kind}" if so_far.minutes is None else f"{kind} {checks.minutes(so_far.minutes)}"]
    if so_far.margin is not None:
        warning = " (too fast: the RCP check fails unless later runs converge later)"
        parts.append(f"RCP margin {so_far.margin:+.1%}{warning if so_far.margin < 0 and so_far.can_pass else ''}")
    elif rcp.verdict != "skipped":
        parts.append("no RCP margin")
    if so_far.can_pass and (odds := scores.odds_words(score)):
        parts.append(odds)
    return f"So far, with {count(len(score.runs), 'run')} (a result has {score.required_runs}): {', '.join(parts)}"
