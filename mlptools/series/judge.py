"""Judging a series of runs as they end, for `mlptools launch --runs`."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from mlptools.check.findings import Finding, Verdict, by_severity
from mlptools.check.options import CheckOptions
from mlptools.check.summary import CheckSummary, FolderResult
from mlptools.console import show, write_all
from mlptools.report import terminal
from mlptools.report.selection import everything
from mlptools.report.text import checks, scores
from mlptools.series.series_verdict import SeriesVerdict, verdict_on
from mlptools.submission.checks.result import FAILED_RUNS
from mlptools.submission.load.discover import ResultFolder, surroundings
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.organisation_cache import OrganisationCache
from mlptools.submission.load.results import LoggedRun, Reading, options_in, read_results
from mlptools.text import count, listing, printable


class SeriesJudge:
    """Checks each run of a series of `runs` in `folder`, and the result that they make, and prints what it finds."""

    def __init__(self, folder: str, runs: int, options: CheckOptions) -> None:
        self._folder, self._runs = ResultFolder(folder, [], *surroundings(folder)), runs
        self.options = options_in(self._folder, SubmissionOptions(logs=options, for_verdict=True))  # to read a log with
        self.logs: list[str] = []
        self._already_read: dict[Reading, LoggedRun] = {}
        self._organisation_cache = OrganisationCache()
        self._summary = CheckSummary()
        self._so_far: SeriesVerdict | None = None
        self._paint = terminal.painter()

    @property
    def can_pass(self) -> bool:
        """False once the result is certain to fail, whatever the remaining runs do."""
        return self._so_far is None or self._so_far.can_pass

    def add(self, log: str, run: LoggedRun) -> bool:
        """Take one more run, which was read with `options`. Return False if it fails, or the result now must."""
        checked = structs.replace(run.result)  # reading the result changes the original
        self._summary.add_log(checked)
        show([*self._finding_lines(checked.findings), checks.verdict_line(checked, self._paint)])

        could_pass = self.can_pass
        self.logs.append(log)
        self._already_read[log, self.options] = run
        group = [structs.replace(self._folder, logs=list(self.logs))], self.options.logs.usage
        (result,) = read_results(
            [group], self.options, lambda _: None, self._organisation_cache, already_read=self._already_read
        )
        self._so_far = verdict_on(result, self._runs, self.options)
        if (so_far := self._so_far) and not so_far.is_whole:
            show([_progress_line(so_far)])
            if could_pass and not so_far.can_pass:
                errors = [finding.message for finding in so_far.findings if finding.severity == "error"]
                show([f"{self._paint('The result can no longer pass:', 'fail')} {printable('; '.join(errors))}"])
        return checked.ok and self.can_pass

    def conclude(self) -> bool:
        """Print the verdict on the series, and return whether it passes."""
        summary, lines = self._summary, list[str]()
        if so_far := self._so_far:
            findings = by_severity(so_far.findings)
            if so_far.drops_runs and len(self.logs) == self._runs:
                summary.ok = True  # the findings say whether a failed run is tolerated
                summary.failed_alone.clear()
            else:
                findings = [each for each in findings if each.severity == "error" or each.rule != FAILED_RUNS.name]
            lines += [*self._score_lines(so_far), *self._finding_lines(findings)]
            score, kind = so_far.score, "result" if so_far.is_whole else "folder"
            verdict: Verdict = "pass" if so_far.can_pass else "fail"
            folder = FolderResult(score.path, verdict, findings, kind, score.usage, score.ruleset)
            summary.add_folder(folder, when=so_far.is_whole or bool(findings))
        lines += checks.closing_lines(summary, everything(summary), self._paint, strict=False)
        write_all(f"{line}\n" for line in lines)
        return summary.ok

    def _score_lines(self, so_far: SeriesVerdict) -> Iterator[str]:
        if window := so_far.window:
            names = listing([*map(printable, window)], most=len(window))
            yield f"A result has {count(len(window), 'run')}. The median window (§12.1), to submit, is {names}"
        if so_far.is_whole:
            yield from scores.score_lines(so_far.score, self._paint)

    def _finding_lines(self, findings: Iterable[Finding]) -> Iterator[str]:
        for finding in findings:
            yield from checks.finding_lines(finding, self._paint)


def _progress_line(so_far: SeriesVerdict) -> str:
    score, rcp = so_far.score, so_far.score.rcp
    kind = "score" if so_far.drops_runs else "mean time"
    parts = [f"no {kind}" if so_far.minutes is None else f"{kind} {checks.minutes(so_far.minutes)}"]
    if so_far.margin is not None:
        warning = " (too fast: the RCP check fails unless later runs converge later)"
        parts.append(f"RCP margin {so_far.margin:+.1%}{warning if so_far.margin < 0 and so_far.can_pass else ''}")
    elif rcp.verdict != "skipped":
        parts.append("no RCP margin")
    return f"So far, with {count(len(score.runs), 'run')} (a result has {score.required_runs}): {', '.join(parts)}"
