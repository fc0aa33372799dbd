"""Measure logs and results in the same terms, as the sides of a comparison."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct, structs

from mlptools.analysis.entries import Entry, read_entries
from mlptools.analysis.projection import noise_of, project, projected_minutes, scale_to, unit_of
from mlptools.analysis.setting_differences import (
    ReferenceDifference,
    Settings,
    differences_from_reference,
    usual_settings,
)
from mlptools.analysis.side_notes import side_notes
from mlptools.analysis.systems import system_of
from mlptools.analysis.time_split import SlowBlock, TimeSplit, slow_blocks, split_time
from mlptools.check.forecast.progress import Timing
from mlptools.errors import CheckError
from mlptools.submission.load.options import SubmissionOptions
from mlptools.text import listing


class Side(Struct, kw_only=True):
    """A log or a result. `minutes` is its time to train or its score; the rest are means over the runs that count.

    For a side that is not finished, the times and `progress` are those of a whole run at its pace.
    """

    path: str
    benchmark: str | None
    model: str | None
    is_finished: bool
    minutes: float
    projected_minutes: float | None  # its score if it converges as the reference does; None if it is finished
    raw_minutes: float  # before the scaling factor
    train_minutes: float
    eval_minutes: float | None  # None if the logs do not show it
    other_minutes: float
    progress: float
    progress_so_far: float  # which is `progress` for a finished side
    progress_unit: str
    runs: int
    deviation_minutes: float | None  # between its runs
    throughput: float | None  # progress in a second of training
    steady_throughput: float | None  # likewise, without warm-up
    noise: float | None  # the standard error of that, as a fraction
    step_seconds: float | None
    accelerator: str | None
    accelerators: int | None
    throughput_per_accelerator: float | None
    differences_from_reference: list[ReferenceDifference]
    slow_blocks: list[SlowBlock]
    notes: list[str]

    @property
    def is_projected(self) -> bool:
        """Whether `minutes` is its projected score. It is not if it is finished, or is compared by pace alone."""
        return self.minutes == self.projected_minutes


class Source(Struct):
    """A side, with what it was read from."""

    side: Side
    entry: Entry
    settings: Settings
    split: TimeSplit


class _Basis(Struct, frozen=True):
    """What all the sides share."""

    unit: str
    progress: float | None  # to which unfinished sides are taken; None if each has a reference of its own
    evaluation_work: float | None  # the progress that takes as long as an evaluation, where a side has shown that


def read_sides(paths: Iterable[str], options: SubmissionOptions) -> list[Source]:
    """Read each log, or folder that holds one result. Raise CheckError if they cannot be compared."""
    entries = read_entries(paths, options)
    if len(entries) < 2:
        raise CheckError("a comparison takes two logs or results, or more")
    _require_one("are different benchmarks", entries, lambda entry: [entry.model], _model_in_words)
    unit = next((run.progress[1] for entry in entries for run in entry.counted if run.progress), None)
    unit = unit or unit_of(entries[0].timings[0], entries[0].benchmark)
    _require_one("count progress in different units", entries, lambda entry: _units(entry, unit))
    basis = _footing(entries, unit)
    return [_source(entry, basis) for entry in entries]


def _require_one(
    fault: str,
    entries: Sequence[Entry],
    values_of: Callable[[Entry], Iterable[str | None]],
    in_words: Callable[[Entry], str] | None = None,
) -> None:
    if len({value for entry in entries for value in values_of(entry)}) > 1:
        words = in_words or (lambda entry: listing(sorted(set(map(str, values_of(entry))))))
        each = listing([f"{words(entry)} in {entry.path}" for entry in entries])
        raise CheckError(f"these {fault}, so their times cannot be compared: {each}")


def _model_in_words(entry: Entry) -> str:
    renamed = f" ({entry.benchmark} of {entry.result.ruleset})" if entry.model != entry.benchmark else ""
    return f"{entry.model or 'none'}{renamed}"


def _units(entry: Entry, wanted: str) -> Iterator[str]:
    for run in entry.counted:
        if entry.is_finished and run.progress:
            yield run.progress[1]
        elif run.timing:
            yield wanted if scale_to(wanted, run.timing, entry.benchmark) else unit_of(run.timing, entry.benchmark)


def _scaled(entry: Entry, unit: str) -> list[tuple[Timing, float]]:
    """Return each timing that can be given in a unit, and how many of that unit one of its own is."""
    return [(timing, scale) for timing in entry.timings if (scale := scale_to(unit, timing, entry.benchmark))]


def _progress_so_far(entry: Entry, unit: str) -> float:
    if entry.is_finished:
        return statistics.fmean(run.progress[0] for run in entry.counted if run.progress)
    return statistics.fmean(timing.progress * scale for timing, scale in _scaled(entry, unit))


def _footing(entries: Sequence[Entry], unit: str) -> _Basis:
    progress = None
    if not all(timing.reference for entry in entries if not entry.is_finished for timing in entry.timings):
        finished = [entry for entry in entries if entry.is_finished]
        progress = max(_progress_so_far(entry, unit) for entry in finished[:1] or entries)
    works = [
        timing.pause / timing.training.minutes * scale
        for entry in entries
        for timing, scale in _scaled(entry, unit)
        if timing.evaluation
    ]
    return _Basis(unit, progress, statistics.median(works) if works else None)


def _projection(entry: Entry, basis: _Basis) -> tuple[float, TimeSplit, float | None]:
    """Return the progress to which an unfinished side is taken, its time up to there, and its projected score."""
    ends, splits, scores = [], [], []
    for timing, scale in _scaled(entry, basis.unit):
        if basis.evaluation_work and not (timing.evaluation or timing.hides_evaluations):
            # A guess beside a measurement would show as a gap in evaluation.
            timing = structs.replace(timing, pause=basis.evaluation_work / scale * timing.training.minutes)
        ends.append(basis.progress or (timing.reference.mean if timing.reference else 0) * scale)
        splits.append(project(timing, ends[-1] / scale, entry.benchmark))
        scores.append(projected_minutes(timing, entry.benchmark))
    score = statistics.fmean(filter(None, scores)) if all(scores) else None
    return statistics.fmean(ends), TimeSplit.mean(splits), score


class _WholeRun(Struct, frozen=True):
    """A side's whole run, as it was or as it is projected."""

    progress: float
    split: TimeSplit
    raw_minutes: float
    minutes: float
    projected_minutes: float | None = None


def _whole_run(entry: Entry, basis: _Basis) -> _WholeRun:
    if entry.is_finished:
        split = TimeSplit.mean([split_time(run.log) for run in entry.counted])
        raw_minutes = statistics.fmean(run.log.minutes or 0 for run in entry.counted)
        score = None if entry.is_log else entry.score.minutes
        return _WholeRun(_progress_so_far(entry, basis.unit), split, raw_minutes, score or raw_minutes)
    progress, split, projected = _projection(entry, basis)
    minutes = split.minutes if basis.progress or not projected else projected
    return _WholeRun(progress, split, minutes, minutes, projected)


def _source(entry: Entry, basis: _Basis) -> Source:
    result, whole = entry.result, _whole_run(entry, basis)
    split = whole.split
    timed = [run for run in result.runs if run.log.minutes] if entry.is_finished else []
    times = [(run.log.minutes or 0) * whole.minutes / whole.raw_minutes for run in timed if run.result.ok]
    paces = [timing.training.minutes / scale for timing, scale in _scaled(entry, basis.unit)]
    throughput = whole.progress / split.training / 60 if split.training else None
    step_times = [seconds for run in entry.counted for seconds in run.log.step_seconds]
    settings, system = usual_settings(entry.counted), system_of(result, entry.counted[0])
    side = Side(
        path=entry.path,
        benchmark=entry.benchmark,
        model=entry.model,
        is_finished=entry.is_finished,
        minutes=whole.minutes,
        projected_minutes=whole.projected_minutes,
        raw_minutes=whole.raw_minutes,
        train_minutes=split.training,
        eval_minutes=split.evaluation,
        other_minutes=split.other,
        progress=whole.progress,
        progress_so_far=_progress_so_far(entry, basis.unit),
        progress_unit=basis.unit,
        runs=len(result.runs if entry.is_finished else entry.counted),
        deviation_minutes=statistics.stdev(times) if len(times) > 1 else None,
        throughput=throughput,
        steady_throughput=1 / statistics.fmean(paces) / 60 if paces else None,
        noise=noise_of(entry.timings, paces),
        step_seconds=statistics.median(step_times) if step_times else None,
        accelerator=system.accelerator,
        accelerators=system.accelerators,
        throughput_per_accelerator=throughput / system.accelerators if throughput and system.accelerators else None,
        differences_from_reference=differences_from_reference(result, settings),
        slow_blocks=[block for run in timed for block in slow_blocks(run.log)],
        notes=side_notes(entry, borrows_evaluations=bool(basis.evaluation_work)),
    )
    return Source(side, entry, settings, split)
