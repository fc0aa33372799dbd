"""Where a run stands. `Run` changes it, and the callbacks read it."""

import functools
from typing import TYPE_CHECKING, Any, Literal

from mlptools import messages
from mlptools.errors import MlptoolsError
from mlptools.logger.preflight import Rules
from mlptools.logger.process_log import process_log
from mlptools.logger.progress import Progress
from mlptools.records.record import Record
from mlptools.runlog.keys import ACCURACY_KEYS
from mlptools.spec.benchmarks import benchmark_named

if TYPE_CHECKING:
    from mlptools.logger.rulebook import Rulebook

Phase = Literal["new", "init", "running", "stopped"]

_PHASES_IN_WORDS = {
    "new": "has not been entered",
    "init": "has not been started",
    "running": "has been started",
    "stopped": "has ended",
}
_PROGRESS_FIELDS = {"samples_count", "epoch_num", "first_epoch_num", "step_num"}


class RunState:
    """A run's phase, its progress, its rules, and whether it has reached their target."""

    def __init__(self, benchmark: str, division: str, rules: Rules) -> None:
        self.benchmark, self.division, self.rules = benchmark, division, rules
        self.phase: Phase = "new"
        self.progress = Progress(lambda: self.rulebook)
        self.open_intervals: dict[str, dict[str, Any]] = {}  # with the metadata that their ends repeat
        self._settings: dict[str, Any] = {}
        self._accuracies: list[Record] = []  # of the latest evaluation, which may have several metrics
        self._has_warned_of_progress = False

    def require(self, what: str, *phases: Phase) -> None:
        """Raise MlptoolsError, naming the call `what`, unless the run is in one of these phases."""
        if self.phase not in phases:
            raise MlptoolsError(f"{what} is out of place: the run {_PHASES_IN_WORDS[self.phase]}")

    def with_progress(self, metadata: dict[str, Any], is_of_epoch: bool = False) -> dict[str, Any]:
        """Return an event's metadata with the progress and that of the open evaluation, and warn if it has none."""
        merged = self.progress.metadata(self.open_intervals.get("eval", {}) | metadata, is_of_epoch)
        if not merged.keys() & _PROGRESS_FIELDS and not self._has_warned_of_progress:
            self._has_warned_of_progress = True
            messages.warn("the rules want samples_count or epoch_num here: call run.advance(samples), or pass it")
        return merged

    @functools.cached_property
    def rulebook(self) -> "Rulebook":
        from mlptools.logger.rulebook import Rulebook

        return Rulebook(self.benchmark, self.division, self.rules)

    def prepare_to_judge(self) -> None:
        """Read the rules, and the settings on which their target may depend, so that it is not done on the clock."""
        keys = self.rulebook.keys_with({})
        self._settings = {key: value for key, value in process_log.recent.settings().items() if key in keys}
        for key, value in self._settings.items():
            self.progress.note_setting(key, value)

    def judge(self, accuracy: Record) -> bool:
        """Return whether the target is reached by this accuracy, with the latest of each other metric."""
        if not isinstance(accuracy.value, int | float | dict):
            messages.warn_once(f"run.accuracy() needs a number: a {type(accuracy.value).__name__} reaches no target")
        others = [each for each in self._accuracies if each.meta("metric") != accuracy.meta("metric")]
        self._accuracies = [*others, accuracy]
        return self.reaches_target(self._accuracies)

    def awaits_evaluation(self) -> bool:
        """Return whether the clock runs for a benchmark that is evaluated afterwards, with no accuracy logged yet."""
        is_offline = self.phase == "running" and benchmark_named(self.benchmark).evaluates_offline
        return is_offline and not process_log.recent.records(lambda key: key in ACCURACY_KEYS)

    def has_reached_target(self) -> bool:
        """Return whether any accuracy that this process has logged, in whichever way, reaches the target."""
        accuracies = process_log.recent.records(lambda key: key == self.rulebook.target_key)
        return bool(accuracies) and self.reaches_target(accuracies)

    def reaches_target(self, accuracies: list[Record]) -> bool:
        return self.rulebook.is_reached(self._settings, accuracies)
