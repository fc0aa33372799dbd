"""Time a run's steps on the host, and say when their pace is worth a record."""

import time

_FIRST_GAP_SECONDS = 0.05  # records give their time in milliseconds, so a shorter gap would measure little
_LONGEST_GAP_SECONDS = 60.0
_GROWTH = 1.1  # of the gap with each record, so that a short run has many and a long one not too many


class StepClock:
    """Measures the training since the last record of its pace. It never waits for a device."""

    def __init__(self) -> None:
        self._gap = _FIRST_GAP_SECONDS
        self._since, self._samples = time.monotonic(), 0.0

    def restart(self, samples: float | None) -> None:
        """Measure from now on, as what has gone before was not training."""
        self._since, self._samples = time.monotonic(), samples or 0

    def statistics(self, samples: float | None, batch_size: int | None) -> dict[str, float] | None:
        """Return the value of a tracked_stats record if one is due, with `samples` trained on so far."""
        if (seconds := time.monotonic() - self._since) < self._gap:
            return None
        if (trained := (samples or 0) - self._samples) <= 0:
            return None
        self.restart(samples)
        self._gap = min(_LONGEST_GAP_SECONDS, self._gap * _GROWTH)
        step_time = {"train_step_time": seconds * batch_size / trained} if batch_size else {}
        return {"throughput": trained / seconds} | step_time
