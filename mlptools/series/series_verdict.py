"""Where a series of runs stands as a result: its score so far, and whether it can still pass."""

import statistics

from msgspec import Struct, structs

from mlptools.check.findings import Finding, has_errors
from mlptools.spec import references
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.advice import ScoredResult, advice_on
from mlptools.submission.checks.power_files import POWER_FILES
from mlptools.submission.checks.result import FAILED_RUNS, official_findings
from mlptools.submission.checks.waivers import read_waivers
from mlptools.submission.load.convergence import Convergence
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import LoggedRun, Result
from mlptools.submission.rcp.check import check_rcp
from mlptools.submission.score.folders import score_of
from mlptools.submission.score.result import Score, median_window

_VERY_LATE = 1e18  # samples or epochs; the RCP check objects only to early convergence


class SeriesVerdict(Struct, kw_only=True):
    """A series after some of its runs. Once a series with runs to spare has ended, this is of its median window."""

    score: Score
    is_whole: bool  # the series has ended with a whole result, and `findings` hold the official verdict on it
    findings: list[Finding]  # until then, an error is one that no further run can undo
    minutes: float | None  # the score, or the plain mean while there are too few runs to drop any
    margin: float | None  # likewise for the RCP margin
    window: list[str] | None = None  # the names of its runs

    @property
    def can_pass(self) -> bool:
        return not has_errors(self.findings)

    @property
    def drops_runs(self) -> bool:
        """Whether there are enough runs to drop the fastest and the slowest, and so to tolerate a failed one."""
        return len(self.score.runs) > 2 * benchmark_named(self.score.benchmark).runs_dropped


def verdict_on(result: Result, planned: int, options: SubmissionOptions) -> SeriesVerdict | None:
    """Judge the runs so far of a series of `planned` runs. Return None if they are of no official benchmark."""
    result = structs.replace(result, have_jobs_ended=True)
    score = score_of(result, options)
    if score.required_runs is None:
        return None
    size = max(planned, score.required_runs) if result.is_weak_scaling else score.required_runs
    is_whole, window = len(result.runs) >= max(planned, size), None
    if is_whole:
        if planned == len(result.runs) > size and not result.is_weak_scaling:
            window = [run.name for run in median_window(result, size).runs]
            result = result.part([run for run in result.runs if run.name in window])
            score = score_of(result, options)
        findings = official_findings(result, score.rcp, read_waivers(result.folder, options))
    else:
        # With runs to spare, any window may turn out to be the median, so all must be lost.
        parts = [result.part(result.runs[first : first + size]) for first in range(max(planned - size, 0) + 1)]
        best_cases = [_findings_at_best(part, size, options) for part in parts]
        findings = next((each for each in best_cases if not has_errors(each)), best_cases[-1])
    findings += advice_on(ScoredResult(result, score, None), result.folder.path, findings)
    so_far = SeriesVerdict(
        score=score, is_whole=is_whole, findings=findings, minutes=score.minutes, margin=score.rcp.margin, window=window
    )
    if not so_far.drops_runs:
        so_far.minutes, so_far.margin = _plain_means(result, score)
    return so_far


def _findings_at_best(result: Result, size: int, options: SubmissionOptions) -> list[Finding]:
    """Return what the official check would still object to if faultless runs filled the result up to `size`."""
    if not result.runs or result.benchmark is None:
        return []
    faultless = [_faultless_run(result, f"run {number}") for number in range(len(result.runs) + 1, size + 1)]
    filled = structs.replace(result, runs=result.runs + faultless)
    listed = structs.replace(result.folder, logs=result.folder.logs + [run.result.path for run in faultless])
    waivers = read_waivers(result.folder, options)
    rcp = check_rcp(structs.replace(filled, folder=listed), waivers.rcp)
    if rcp.mean is not None:
        rcp.explanation = f"at best, {rcp.explanation}"
    return [
        finding
        for finding in official_findings(filled, rcp, waivers)
        if finding.rule == FAILED_RUNS.name
        or (finding.severity == "error" and finding.rule != POWER_FILES.name)  # readings may be added afterwards
    ]


def _faultless_run(result: Result, name: str) -> LoggedRun:
    """Return the run that would help the result most: it passes, shares no seed, and converges very late."""
    known_points = references.reference_points(result.rcps)
    sizes = [run.convergence.batch_size for run in result.runs if run.convergence]
    sizes += [point.batch_size for point in reversed(known_points)]
    batch_size = next((size for size in sizes if size is not None), None)
    return LoggedRun(
        structs.replace(result.runs[-1].result, path=name, verdict="pass", benchmark=result.benchmark),
        result.runs[-1].log,
        convergence=Convergence(_VERY_LATE, batch_size, result.benchmark),
        name=name,
    )


def _plain_means(result: Result, score: Score) -> tuple[float | None, float | None]:
    """Return the mean time of the runs that pass, and the RCP margin of the mean of those that converged."""
    times = [run.minutes for run in score.runs if run.verdict == "pass" and run.minutes is not None]
    points = [run.convergence for run in score.runs if run.convergence is not None]
    limit = None
    if points and score.benchmark and score.rcp.batch_size is not None:
        limit = references.limit_for(result.rcps, score.rcp.batch_size)
    return statistics.fmean(times) if times else None, statistics.fmean(points) / limit.minimum - 1 if limit else None
