"""Notice that a running job has logged nothing for far longer than its own pace."""

import itertools
import time

from mlptools.check.advice.unfinished_runs import MAY_HANG
from mlptools.check.findings import Finding
from mlptools.records.keys import EVALUATION_KEYS, SUSPENDED, TRAINING_KEYS
from mlptools.records.record import Record
from mlptools.runlog.index import RecordIndex
from mlptools.runlog.steps import training_steps

LEAST_SECONDS = 10.0

_TIMES_THE_LONGEST_GAP = 5
_FEWEST_STEPS = 3


def longest_silence_seconds(records: RecordIndex) -> float | None:
    """Return the silence that suggests a hang. It is None off the clock, and until the run has shown some pace."""
    start = records.first("run_start")
    if start is None or any(map(records.first, ("run_stop", SUSPENDED))):
        return None
    marks = [each for each in records.in_order(*TRAINING_KEYS, *EVALUATION_KEYS) if each.time_ms > start.time_ms]
    steps = [each for each in training_steps(records) if each.time_ms > start.time_ms]
    if len(steps) >= _FEWEST_STEPS and not (marks and marks[-1].line > steps[-1].line):
        marks += steps  # in the midst of a block, the next record is that of a step
    elif not any(each.key.endswith(("_stop", "_accuracy")) for each in marks):
        return None
    times = sorted(each.time_ms for each in (start, *marks))
    longest = max(later - earlier for earlier, later in itertools.pairwise(times)) / 1000
    return max(LEAST_SECONDS, _TIMES_THE_LONGEST_GAP * longest)


class SilenceWatch:
    """Asked again and again while a log grows, it warns once of each long silence."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._last: Record | None = None
        self._since = time.monotonic()
        self._limit: float | None = None

    def warning(self, records: RecordIndex) -> Finding | None:
        if records.last is not self._last:
            self._last, self._since, self._limit = records.last, time.monotonic(), longest_silence_seconds(records)
        silence = time.monotonic() - self._since
        if self._last is None or self._limit is None or silence < self._limit:
            return None
        self._limit = None
        words = f"{silence:.0f} s" if silence < 120 else f"{silence / 60:.0f} min"
        message = (
            f"nothing has been logged for {words}, over {_TIMES_THE_LONGEST_GAP} times the run's longest step, block "
            "or evaluation so far; it may hang"
        )
        return MAY_HANG.found(self._path, message, line=self._last.line)
