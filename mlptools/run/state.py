"""Where a run stands. `Run` changes it, and the callbacks read it."""

import functools
from typing import Any, Literal

from mlptools import messages
from mlptools.check.options import AskedRules
from mlptools.distributed.ranks import warn_on_rank_0
from mlptools.errors import MlptoolsError
from mlptools.records.keys import ACCURACY_KEYS, is_setting_key
from mlptools.records.recent import RecentRecords
from mlptools.records.record import Record
from mlptools.run.progress import Progress
from mlptools.run.rulebook import Rulebook
from mlptools.spec.benchmarks import benchmark_named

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

    def __init__(self, benchmark: str, division: str, rules: AskedRules, recent: RecentRecords) -> None:
        self.benchmark, self.division, self.rules, self.recent = benchmark, division, rules, recent
        self.phase: Phase = "new"
        self.progress = Progress(lambda: self.rulebook)
        self.open_intervals: dict[str, dict[str, Any]] = {}  # with the metadata that their ends repeat
        self._settings: dict[str, Any] = {}
        self.accuracies: list[Record] = []  # of the latest evaluation, which may have several metrics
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
    def rulebook(self) -> Rulebook:
        return Rulebook(self.benchmark, self.division, self.rules)

    def note_setting(self, key: Any, value: Any) -> None:
        """Keep a setting that the schedule or the target may depend on. It reads no tensor that they do not need."""
        self.progress.note_setting(key, value)
        if self.phase == "init" and is_setting_key(key) and isinstance(value, int | float | str):
            self._settings.setdefault(key, value)

    def prepare_to_judge(self) -> None:
        """Read the rules, and the settings on which their target may depend, so that it is not done on the clock."""
        keys, known = self.rulebook.keys_with({}), self._settings | self.recent.settings()
        self._settings = {key: value for key, value in known.items() if key in keys}
        self.accuracies = []  # those of a warm-up
        for key, value in self._settings.items():
            self.progress.note_setting(key, value)

    def judge(self, accuracy: Record) -> bool:
        """Return whether the target is reached by this accuracy, with the latest of each other metric."""
        return self.reaches_target(self._with(accuracy))

    def note_accuracy(self, accuracy: Record) -> None:
        """Keep the latest accuracy of each metric."""
        if not isinstance(accuracy.value, int | float | dict):
            warn_on_rank_0(f"run.accuracy() needs a number: a {type(accuracy.value).__name__} reaches no target")
        if self.rulebook.target_key is None:
            warn_on_rank_0(f"no target is known for {self.benchmark}, so run.accuracy() is never true")
        self.accuracies = self._with(accuracy)

    def knows_outcome(self) -> bool:
        """Return whether the accuracies so far tell if the run has succeeded."""
        return self.rulebook.target_key is not None and not self.awaits_evaluation()

    def awaits_evaluation(self) -> bool:
        """Return whether the clock runs for a benchmark that is evaluated afterwards, with no accuracy logged yet."""
        is_offline = self.phase == "running" and benchmark_named(self.benchmark).evaluates_offline
        return is_offline and not self.recent.since_start(lambda key: key in ACCURACY_KEYS)

    def has_reached_target(self) -> bool:
        """Return whether any accuracy that this process has logged since run_start, in any way, is on target."""
        accuracies = self.recent.since_start(lambda key: key == self.rulebook.target_key)
        return bool(accuracies) and self.reaches_target(accuracies)

    def reaches_target(self, accuracies: list[Record]) -> bool:
        return self.rulebook.is_reached(self.progress.sizes | self._settings, accuracies)

    def _with(self, accuracy: Record) -> list[Record]:
        return [*(each for each in self.accuracies if each.meta("metric") != accuracy.meta("metric")), accuracy]
