"""Read a log or a result as one side of a comparison."""

import os
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from mlptools.analysis.time_split import SlowBlock, slow_blocks, split_time
from mlptools.errors import CheckError
from mlptools.spec import upstream
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.check_folders import read_layout
from mlptools.submission.checks.system_file import accelerators_of, read_system
from mlptools.submission.load import LoggedRun, Result, SubmissionOptions
from mlptools.submission.score import Score
from mlptools.submission.score_folders import by_benchmark, layouts_of, score_of
from mlptools.submission.surveys import Surveys
from mlptools.text import count, is_number, listing


class Side(Struct, kw_only=True):
    """A log or a result. `minutes` is its time to train or its score; the rest are means over the runs that count."""

    path: str
    benchmark: str | None
    minutes: float
    raw_minutes: float  # before the scaling factor
    train_minutes: float
    eval_minutes: float | None  # None if the logs do not show it
    other_minutes: float
    progress: float
    progress_unit: str
    runs: int
    deviation_minutes: float | None  # between its runs
    throughput: float | None  # progress in a second of training
    step_seconds: float | None
    accelerator: str | None
    accelerators: int | None
    throughput_per_accelerator: float | None
    differences_from_reference: list["ReferenceDifference"]
    slow_blocks: list[SlowBlock]
    notes: list[str]


class ReferenceDifference(Struct):
    """A setting that differs from that of the RCP's reference runs at the same batch size."""

    key: str
    value: Any
    reference: Any


class Source(Struct):
    """A side, with what it was read from."""

    side: Side
    result: Result
    score: Score
    counted: list[LoggedRun]
    settings: dict[str, Any]
    evaluates_in_blocks: bool


def read_sides(paths: Iterable[str], options: SubmissionOptions) -> list[Source]:
    """Read each log, or folder that holds one result. Raise CheckError if one has no time to compare."""
    surveys = Surveys()
    return [_read_side(path, options, surveys) for path in paths]


def _read_side(path: str, options: SubmissionOptions, surveys: Surveys) -> Source:
    (layout,) = layouts_of([path], options, takes_any_names=True)
    results = [result for result in by_benchmark(read_layout(layout, options, lambda _: None, surveys)) if result.runs]
    if len(results) != 1:
        folders = listing([os.path.relpath(result.folder.path, path) for result in results], most=3)
        raise CheckError(f"{path} holds {count(len(results), 'result')}; name the folder of one: {folders}")
    (result,) = results
    score, is_log = score_of(result, options), not os.path.isdir(path) or len(result.runs) == 1
    counted = _timed_log(result) if is_log else _scored_runs(result, score)
    splits = [split_time(run.log) for run in counted]
    progress, unit = _mean_progress(counted, path)
    raw_minutes = statistics.fmean(run.log.minutes or 0 for run in counted)
    minutes = raw_minutes if is_log or score.minutes is None else score.minutes
    times = [run.log.minutes * minutes / raw_minutes for run in result.runs if run.result.ok and run.log.minutes]
    training = statistics.fmean(split.training for split in splits)
    evaluation = statistics.fmean(split.evaluation or 0 for split in splits)
    throughput = progress / training / 60 if training else None
    step_times = [seconds for run in counted for seconds in run.log.step_seconds]
    settings = _usual_settings(counted)
    model, accelerators = accelerators_of(read_system(result.folder.system_file) or {})
    side = Side(
        path=path,
        benchmark=result.benchmark if os.path.isdir(path) else counted[0].result.benchmark,
        minutes=minutes,
        raw_minutes=raw_minutes,
        train_minutes=training,
        eval_minutes=None if all(split.evaluation is None for split in splits) else evaluation,
        other_minutes=statistics.fmean(split.other for split in splits),
        progress=progress,
        progress_unit=unit,
        runs=len(result.runs),
        deviation_minutes=statistics.stdev(times) if len(times) > 1 else None,
        throughput=throughput,
        step_seconds=statistics.median(step_times) if step_times else None,
        accelerator=model,
        accelerators=accelerators,
        throughput_per_accelerator=throughput / accelerators if throughput and accelerators else None,
        differences_from_reference=_differences_from_reference(result, settings),
        slow_blocks=[block for run in result.runs if run.log.minutes for block in slow_blocks(run.log)],
        notes=_notes(counted, score, is_log),
    )
    return Source(side, result, score, counted, settings, splits[0].evaluates_in_blocks)


def _timed_log(result: Result) -> list[LoggedRun]:
    (run,) = result.runs
    if run.log.minutes is None or run.log.minutes <= 0:
        cause = run.result.findings[0].message if run.result.findings else "its clock did not run"
        raise CheckError(f"{run.result.path} has no time to train: {cause}")
    return [run]


def _scored_runs(result: Result, score: Score) -> list[LoggedRun]:
    if score.throughput:
        raise CheckError(f"{score.path} is scored by weak scaling, which has no time to split; compare its logs")
    if score.minutes is None:
        reasons = [note.removeprefix("no score: ") for note in score.notes if note.startswith("no ")]
        raise CheckError(f"{score.path} has no score: {listing(reasons)}; compare single logs instead")
    counted = [run for run, scored in zip(result.runs, score.runs, strict=True) if not scored.dropped]
    if backwards := [run.name for run in counted if (run.log.minutes or 0) <= 0]:
        raise CheckError(f"{score.path}: the clock of {listing(backwards)} does not run forward")
    return counted


def _mean_progress(runs: Sequence[LoggedRun], path: str) -> tuple[float, str]:
    """Return how far the runs had to train, and the unit of that."""
    points, units = [], set()
    for run in runs:
        benchmark = benchmark_named(run.log.benchmark)
        point = max((each.progress for each in run.log.evaluations if each.progress is not None), default=None)
        if benchmark.evaluates_offline and run.convergence and run.convergence.point:
            point = run.convergence.point  # later checkpoints are evaluated too
        if not point or point < 0 or run.log.progress_unit is None:
            raise CheckError(f"{run.result.path} does not show how far it trained: no evaluation counts its progress")
        points.append(point)
        units.add(benchmark.unit_of(point, run.log.progress_unit))
    if len(units) > 1:
        raise CheckError(f"the runs of {path} count their progress in different units: {listing(sorted(units))}")
    return statistics.fmean(points), units.pop()


def _usual_settings(runs: Sequence[LoggedRun]) -> dict[str, Any]:
    """Return each setting that most of the runs share. One that differs from run to run is a measurement."""
    settings = {}
    for key in dict.fromkeys(key for run in runs for key in run.log.settings):
        values = [run.log.settings[key] for run in runs if key in run.log.settings]
        spelling, sharers = Counter(map(repr, values)).most_common(1)[0]
        if 2 * sharers > len(runs):
            settings[key] = next(value for value in values if repr(value) == spelling)
    return settings


def _differences_from_reference(result: Result, settings: dict[str, Any]) -> list[ReferenceDifference]:
    batch_size = settings.get("global_batch_size")
    entries = upstream.rcp_entries(result.ruleset.usage, result.ruleset.version, result.benchmark or "")
    reference = next((entry.hyperparameters for entry in entries if entry.batch_size == batch_size), {})
    per_sample = benchmark_named(result.benchmark).per_sample_in_rcps
    reference = {key: value * batch_size if key in per_sample else value for key, value in reference.items()}
    warmup_steps = settings.get("opt_learning_rate_warmup_steps")
    if is_number(warmup_steps) and is_number(batch_size):  # some references count the warm-up in samples
        settings = {"opt_learning_rate_warmup_samples": warmup_steps * batch_size} | settings
    return [
        ReferenceDifference(key, settings[key], value)
        for key, value in reference.items()
        if key in settings and are_different([settings[key], value])
    ]


def are_different(values: Iterable[Any]) -> bool:
    """Return whether values differ by more than their spelling, or the rounding of a float."""
    return len({f"{float(value):.6g}" if type(value) is float else repr(value) for value in map(_whole, values)}) > 1


def _whole(value: Any) -> Any:
    return int(value) if type(value) is float and value.is_integer() else value


def _notes(counted: Sequence[LoggedRun], score: Score, is_log: bool) -> list[str]:
    if not is_log:
        return [note for note in score.notes if note.startswith("provisional")]
    result = counted[0].result
    return [] if result.ok else [f"the log fails its check: {result.findings[0].message}"]
