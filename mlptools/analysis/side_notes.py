"""What limits the figures of one side of a comparison."""

import statistics
from collections.abc import Iterator
from operator import attrgetter

from mlptools.analysis.entries import Entry
from mlptools.check.forecast.progress import Timing
from mlptools.text import count, duration, listing, rounded

_NOTABLE_LOSS = 0.05  # of the time that a run has trained


def side_notes(entry: Entry, borrows_evaluations: bool) -> list[str]:
    """Return the notes on a side. With `borrows_evaluations`, another side has shown what an evaluation costs."""
    if entry.is_finished:
        return list(_on_verdict(entry))
    timings = entry.timings
    return [*_on_runs(entry), *_on_reference(entry), *_on_pace(timings), *_on_evaluations(timings, borrows_evaluations)]


def _on_verdict(entry: Entry) -> Iterator[str]:
    if not entry.is_log and entry.score.provisional:
        yield entry.score.why_provisional
    if entry.is_log and not (checked := entry.counted[0].result).ok:
        yield f"the log fails its check: {checked.findings[0].message}"


def _finished_minutes(entry: Entry) -> list[float]:
    return [run.log.minutes or 0 for run in entry.counted if run.is_complete and run.progress]


def _on_runs(entry: Entry) -> Iterator[str]:
    if times := _finished_minutes(entry):
        took = f"{statistics.fmean(times):.2f} min on average"
        why = entry.score.no_score_reason or "not all its runs are finished"
        yield f"it has no score ({why}); its {count(len(times), 'finished run')} took {took}"
    if silent := [run.name for run in entry.result.runs if not any(run is each for each in entry.counted)]:
        yield f"{count(len(silent), 'log')} with no steady pace left out: {listing(silent, most=3)}"
    if len(sizes := {timing.batch_size for timing in entry.timings}) > 1:
        yield f"it mixes runs of the batch sizes {listing([rounded(each) for each in sorted(filter(None, sizes))])}"


def _on_reference(entry: Entry) -> Iterator[str]:
    timings = entry.timings
    if not all(timing.reference for timing in timings):
        why = "the open division" if entry.counted[0].log.division == "open" else "its benchmark and batch size"
        yield f"no RCP applies to {why}, so no score is projected, and only paces are compared"
    is_past_mean = any(timing.reference and timing.progress > timing.reference.mean for timing in timings)
    if is_past_mean and not _finished_minutes(entry):
        yield "it has trained past the RCP's mean without reaching the target, so its real score would be higher"


def _on_pace(timings: list[Timing]) -> Iterator[str]:
    for what, lost in (("a warm-up", attrgetter("training.warm_up")), ("one stall", attrgetter("training.stall"))):
        if lost(worst := max(timings, key=lost)) > _NOTABLE_LOSS * worst.minutes:
            yield f"its pace leaves out {what} that cost {duration(lost(worst) * 60_000)}"
    if not all(timing.training.is_warm for timing in timings):
        yield "its pace rests on one count, and so includes its warm-up; log tracked_stats more often"


def _on_evaluations(timings: list[Timing], is_borrowed: bool) -> Iterator[str]:
    if not any(timing.evaluation or timing.hides_evaluations for timing in timings):
        if is_borrowed:
            yield "it has not evaluated, so its evaluations are taken to cost as many steps as another side's"
        elif any(timing.pause for timing in timings):
            yield "it has not evaluated, so the time for that is estimated from eval_samples"
