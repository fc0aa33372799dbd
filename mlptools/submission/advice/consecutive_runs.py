"""Advice on whether a result's runs were made one after another, with none left out."""

import itertools
import statistics
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.records.record import is_plausible
from mlptools.submission.advice import ScoredResult, about
from mlptools.submission.load.results import LoggedRun
from mlptools.text import listing, show

_DAY_MS = 86_400_000
_UNUSUAL = 4  # times the usual interval between two starts
_MOST_SKIPPED_PER_RUN = 10  # beyond which seeds were more likely picked than counted


@advice(
    "not-consecutive",
    "note",
    why="A result's runs are consecutive. These have a pause of over a day that is far longer than their others, or "
    "seeds that count up with gaps. A busy queue, a crashed job or seeds from job numbers look the same.",
    fix="Be ready to say what happened in between.",
    section="§12.1",
)
@about(ScoredResult)
def not_consecutive(subject: ScoredResult) -> Iterator[Remark]:
    """Find signs that other runs came between those of a complete result."""
    result = subject.result
    if result.is_weak_scaling or subject.score.provisional:
        return
    if signs := [sign for sign in (_long_pause(result.runs), _skipped_seeds(result.runs)) if sign]:
        yield Remark(f"{', and '.join(signs)}: were there other runs in between?")


def _long_pause(runs: list[LoggedRun]) -> str | None:
    spans = sorted(
        (clock.start_ms, clock.stop_ms, run.name)
        for run in runs
        if (clock := run.log.clock) and clock.stop_ms and is_plausible(clock.start_ms) and is_plausible(clock.stop_ms)
    )
    if len(spans) < 3:
        return None
    pairs = list(itertools.pairwise(spans))
    usual = statistics.median_low(later - start for (start, _, _), (later, _, _) in pairs)
    pause, name = max((start - stop, name) for (_, stop, _), (start, _, name) in pairs)
    is_long = pause > max(_DAY_MS, _UNUSUAL * usual)
    return f"{name} starts {pause / _DAY_MS:.1f} days after the run before it" if is_long else None


def _skipped_seeds(runs: list[LoggedRun]) -> str | None:
    seeds = sorted({min(seed for _, seed in run.seeds) for run in runs if run.seeds})
    if len(seeds) < max(len(runs), 3) or any(_is_from_the_clock(seeds[0], run) for run in runs):
        return None
    steps = [later - earlier for earlier, later in itertools.pairwise(seeds)]
    step = min(steps)
    skipped = (seeds[-1] - seeds[0]) // step + 1 - len(seeds)
    is_counted = steps.count(step) >= max(2, len(steps) // 3) and all(each % step == 0 for each in steps)
    if not (is_counted and 0 < skipped <= _MOST_SKIPPED_PER_RUN * len(seeds)):
        return None
    absent = sorted(set(range(seeds[0], seeds[-1], step)) - set(seeds))
    return f"the seeds count from {show(seeds[0])} to {show(seeds[-1])} without {listing([*map(show, absent)], most=3)}"


def _is_from_the_clock(seed: int, run: LoggedRun) -> bool:
    return run.log.date_ms is not None and abs(seed * 1000 - int(run.log.date_ms)) < _DAY_MS
