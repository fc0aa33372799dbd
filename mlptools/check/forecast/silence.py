"""Notice that a running job has logged nothing for far longer than its own pace."""

import itertools
import time

from mlptools.check.advice.unfinished_runs import MAY_HANG
from mlptools.check.findings import Finding
from mlptools.records.record import Record
from mlptools.runlog.index import RecordIndex
from mlptools.runlog.keys import EVALUATION_KEYS, SUSPENDED, TRAINING_KEYS

_TIMES_THE_LONGEST_GAP = 5
_LEAST_SECONDS = 10.0


def patience_seconds(records: RecordIndex) -> float | None:
    """Return the silence that suggests a hang. It is None off the clock, and until a block or evaluation has ended."""
    start = records.first("run_start")
    ends = [each for key in ("block_stop", "epoch_stop", *EVALUATION_KEYS[1:]) for each in records.all(key)[-1:]]
    if (
        start is None
        or any(map(records.first, ("run_stop", SUSPENDED)))
        or not any(each.time_ms > start.time_ms for each in ends)
    ):
        return None
    times = sorted(each.time_ms for key in (*TRAINING_KEYS, *EVALUATION_KEYS) for each in records.all(key))
    on_the_clock = [start.time_ms, *(each for each in times if each > start.time_ms)]
    longest = max(later - earlier for earlier, later in itertools.pairwise(on_the_clock)) / 1000
    return max(_LEAST_SECONDS, _TIMES_THE_LONGEST_GAP * longest)


class SilenceWatch:
    """Asked again and again while a log grows, it warns once of each long silence."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._last: Record | None = None
        self._since = time.monotonic()
        self._patience: float | None = None

    def warning(self, records: RecordIndex) -> Finding | None:
        if records.last is not self._last:
            self._last, self._since, self._patience = records.last, time.monotonic(), patience_seconds(records)
        silence = time.monotonic() - self._since
        if self._last is None or self._patience is None or silence < self._patience:
            return None
        self._patience = None
        words = f"{silence:.0f} s" if silence < 120 else f"{silence / 60:.0f} min"
        message = (
            f"nothing has been logged for {words}, over {_TIMES_THE_LONGEST_GAP} times the run's longest block or "
            "evaluation so far; it may hang"
        )
        return MAY_HANG.found(self._path, message, line=self._last.line)
