"""Work with stretches of a run's time, given in milliseconds since 1970."""

import bisect
from collections.abc import Iterable

from mlptools.runlog.model import RunLog

Interval = tuple[float, float]


def pauses(run: RunLog) -> list[Interval]:
    """Return the time that each evaluation holds up training. An asynchronous one ends as the next block starts."""
    restarts = sorted(block.start_ms for block in run.blocks)
    intervals = []
    for span in run.evaluation_spans:
        if span.stop_ms is not None:
            following = bisect.bisect_right(restarts, span.start_ms)
            intervals.append((span.start_ms, min([span.stop_ms, *restarts[following : following + 1]])))
    return intervals


def minutes_covered(intervals: Iterable[Interval], within: Interval) -> float:
    """Return the time inside `within` that any of the intervals covers."""
    covered_until, total = within[0], 0.0
    for start, stop in sorted(each for each in intervals if each[0] < within[1] and each[1] > within[0]):
        start, stop = max(start, covered_until), min(stop, within[1])
        if stop > start:
            covered_until, total = stop, total + stop - start
    return total / 60 / 1000
