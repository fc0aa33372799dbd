"""Work with stretches of a run's time, given in milliseconds since 1970."""

import bisect
from collections.abc import Iterable

from mlptools.runlog.model import RunLog

Interval = tuple[float, float]


class Timeline:
    """The time that any of some intervals covers."""

    def __init__(self, intervals: Iterable[Interval]) -> None:
        self._starts: list[float] = []
        self._stops: list[float] = []
        for start, stop in sorted(each for each in intervals if each[0] < each[1]):
            if self._stops and start <= self._stops[-1]:
                self._stops[-1] = max(stop, self._stops[-1])
            else:
                self._starts.append(start)
                self._stops.append(stop)

    def minutes_inside(self, within: Interval) -> float:
        """Return the part of an interval that is covered."""
        start, stop = within
        touched = range(bisect.bisect(self._stops, start), bisect.bisect(self._starts, stop)) if start < stop else ()
        return sum(min(stop, self._stops[index]) - max(start, self._starts[index]) for index in touched) / 60_000

    def minutes_since(self, time_ms: float) -> float:
        """Return for how long nothing has been covered before a time."""
        begun = bisect.bisect_left(self._starts, time_ms)
        return minutes_of((self._stops[begun - 1], time_ms)) if begun else 0.0

    def minutes_outside(self, within: Interval) -> float:
        """Return the part of an interval that is not covered."""
        return minutes_of(within) - self.minutes_inside(within)


def minutes_of(interval: Interval) -> float:
    """Return the length of an interval, or 0 if it runs backwards."""
    return max(0, interval[1] - interval[0]) / 60_000


def pauses(run: RunLog) -> list[Interval]:
    """Return the time that each evaluation holds up training. An asynchronous one ends as the next block starts."""
    restarts = sorted(block.start_ms for block in run.blocks)
    spans = [(span.start_ms, span.stop_ms) for span in run.evaluation_spans]
    if spans and spans[-1][1] is None and run.evaluations and run.evaluations[-1].time_ms > spans[-1][0]:
        spans[-1] = spans[-1][0], run.evaluations[-1].time_ms  # its eval_stop is still to come
    intervals = []
    for start_ms, stop_ms in spans:
        if stop_ms is not None:
            following = bisect.bisect_right(restarts, start_ms)
            intervals.append((start_ms, min([stop_ms, *restarts[following : following + 1]])))
    return intervals
