"""Read a log or a folder that is to be compared, and choose the runs that stand for it."""

import os
from collections.abc import Iterable

from msgspec import Struct, structs

from mlptools.check.forecast.progress import Timing
from mlptools.errors import CheckError
from mlptools.spec.benchmarks import model_of
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.organisation_cache import OrganisationCache
from mlptools.submission.load.results import LoggedRun, Result, read_layout
from mlptools.submission.score.folders import by_benchmark, layouts_of, score_of
from mlptools.submission.score.result import Score
from mlptools.text import count, listing


class Entry(Struct, kw_only=True):
    """A path's one result. It is finished if it has a time to train or a score; if not, it has at least a pace."""

    path: str
    result: Result
    score: Score
    is_log: bool
    is_finished: bool
    counted: list[LoggedRun]

    @property
    def benchmark(self) -> str | None:
        return self.result.benchmark if os.path.isdir(self.path) else self.counted[0].result.benchmark

    @property
    def model(self) -> str | None:
        return model_of(self.benchmark, self.result.ruleset)

    @property
    def timings(self) -> list[Timing]:
        return [run.timing for run in self.counted if run.timing]


def read_entries(paths: Iterable[str], options: SubmissionOptions) -> list[Entry]:
    """Read each log, or folder that holds one result. Raise CheckError if one shows neither a time nor a pace."""
    options, cache = structs.replace(options, with_timeline=True, with_pace=True), OrganisationCache()
    return [_entry(path, _only_result(path, options, cache), options) for path in paths]


def _only_result(path: str, options: SubmissionOptions, cache: OrganisationCache) -> Result:
    (layout,) = layouts_of([path], options, takes_any_names=True)
    results = [result for result in by_benchmark(read_layout(layout, options, lambda _: None, cache)) if result.runs]
    if len(results) != 1:
        folders = listing([os.path.relpath(result.folder.path, path) for result in results], most=3)
        raise CheckError(f"{path} holds {count(len(results), 'result')}; name the folder of one: {folders}")
    return results[0]


def _entry(path: str, result: Result, options: SubmissionOptions) -> Entry:
    score, is_log = score_of(result, options), not os.path.isdir(path) or len(result.runs) == 1
    counted = result.runs if is_log else _scored_runs(result, score)
    is_finished = bool(counted) and all(run.progress and run.is_complete for run in counted)
    if not is_finished:
        paced = [run for run in result.runs if run.timing]
        counted = [run for run in paced if run.timing and run.timing.training.is_warm] or paced
    if not counted:
        raise CheckError(_why_no_pace(result.runs[0]) + ("" if is_log else f"; nor does any other log in {path}"))
    return Entry(path=path, result=result, score=score, is_log=is_log, is_finished=is_finished, counted=counted)


def _scored_runs(result: Result, score: Score) -> list[LoggedRun]:
    if score.throughput:
        raise CheckError(f"{score.path} is scored by weak scaling, which has no time to split; compare its logs")
    if score.raw_minutes is None:
        return []
    if score.minutes is None:
        raise CheckError(f"{score.path} has no score: {score.no_score_reason}")
    return [run for run, scored in zip(result.runs, score.runs, strict=True) if not scored.dropped]


def _why_no_pace(run: LoggedRun) -> str:
    if run.log.clock is None or run.holds_several_runs:
        cause = run.result.findings[0].message if run.result.findings else "its clock has not started"
    else:
        cause = (
            "no evaluation or block counts its progress after run_start, and no tracked_stats record has "
            "samples_count, or train_step_time beside a global_batch_size"
        )
    return f"{run.result.path} does not show how far it trained, or how fast: {cause}"
