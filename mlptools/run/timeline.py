"""Log a run's intervals, its accuracies and its end, on rank 0."""

from typing import Any

from mlperf_logging.mllog.constants import INTERVAL_END, INTERVAL_START, POINT_IN_TIME

from mlptools import messages
from mlptools.distributed.ranks import current_group
from mlptools.errors import MlptoolsError
from mlptools.logger.emit import emit
from mlptools.records.keys import SUSPENDED
from mlptools.records.record import Record, now_ms
from mlptools.run.ending import ending_of
from mlptools.run.state import RunState


class Timeline:
    """The records of a run that this process has begun. Each of them carries the run's progress."""

    def __init__(self, state: RunState) -> None:
        self.state = state
        self.is_suspended = False

    def mark(self, event_type: str, key: str, metadata: Any = None, time_ms: float | None = None) -> None:
        """Log a record that has no value."""
        if current_group().rank == 0:
            emit(event_type, key, metadata=metadata, time_ms=time_ms, stack_offset=1)
        if key in ("run_start", "block_start"):
            self.state.progress.restart_step_clock()

    def begin(self, name: str, metadata: dict[str, Any]) -> None:
        """Log the start of an interval, whose name is "block", "epoch" or "eval"."""
        progress, opening = self.state.progress, metadata
        if name == "eval":
            progress.note_evaluation(is_done=False)
        if name == "block" and not metadata.keys() & {"epoch_count", "samples_count"}:
            opening = progress.opening_of_block("epoch" in self.state.open_intervals) | metadata
        self.state.open_intervals.pop("eval", None)  # one that an exception has cut short
        self.mark(INTERVAL_START, f"{name}_start", self.state.with_progress(opening, name == "epoch"))
        self.state.open_intervals[name] = metadata

    def end(self, name: str, metadata: dict[str, Any]) -> None:
        """Log the end of an open interval."""
        if name not in self.state.open_intervals:
            raise MlptoolsError(f"{name}_stop is out of place: there is no {name}_start that it could end")
        merged = self.state.open_intervals.pop(name) | metadata
        if name == "block":
            merged = self.state.progress.closing_of_block() | merged
        self.mark(INTERVAL_END, f"{name}_stop", self.state.with_progress(merged, name == "epoch"))
        if name == "eval":
            self.state.progress.note_evaluation()
        if name == "epoch":
            self.state.progress.note_end_of_epoch()

    def log_accuracy(self, accuracy: Record, is_reached: bool) -> bool:
        """Log an accuracy that the ranks have agreed on, and return whether the target is reached."""
        if current_group().rank == 0:
            emit(POINT_IN_TIME, accuracy.key, accuracy.value, accuracy.metadata, stack_offset=1)
        self.state.note_accuracy(accuracy)
        return is_reached

    def stop(
        self, claim: bool | str | None, error: BaseException | None, time_ms: float | None, metadata: dict[str, Any]
    ) -> None:
        """Log run_stop for a call of `stop`, with the status that the script has claimed, if any."""
        time_ms = now_ms() if time_ms is None else time_ms
        ending = ending_of(self.state, claim, error, is_stop=True)
        self._log_stop(ending | self.state.progress.metadata(metadata), time_ms)

    def suspend(self, ends_intervals: bool = True) -> None:
        """Log that another process is to stop the clock."""
        self.state.phase, self.is_suspended = "stopped", True
        for name in reversed(list(self.state.open_intervals)) if ends_intervals else ():
            self.end(name, {})
        ruleset = self.state.rulebook.ruleset
        metadata = self.state.progress.metadata({"ruleset": ruleset and ruleset.version}, is_of_epoch=True)
        self.mark(POINT_IN_TIME, SUSPENDED, metadata)

    def leave(self, error: BaseException | None) -> None:
        """Log the end of a run that is left without `stop` or `suspend`."""
        if self.stays_open(error):
            self.suspend(ends_intervals=False)
            messages.warn("the run was left without run.stop(), and is suspended; Run.resume() goes on with it")
            return
        time_ms, ending = now_ms(), ending_of(self.state, None, error, is_stop=False)
        if ending == {"status": "aborted"}:
            messages.warn('the run ended without run.stop() and short of a known target, so it is "aborted"')
        self._log_stop(ending, time_ms)

    def stays_open(self, error: BaseException | None) -> bool:
        """Return whether a run that is left without `stop` is suspended, and not stopped."""
        return error is None and self.state.awaits_evaluation()

    def _log_stop(self, metadata: dict[str, Any], time_ms: float) -> None:
        self.state.phase = "stopped"
        self.mark(INTERVAL_END, "run_stop", metadata, time_ms)
