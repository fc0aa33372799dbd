"""How far a run has trained, in the terms that its rules ask for, and whether it is time to evaluate."""

import functools
from collections.abc import Callable
from typing import Any, SupportsFloat

from mlptools.check.plan.evaluations import Evaluations
from mlptools.distributed.ranks import warn_on_rank_0
from mlptools.errors import MlptoolsError
from mlptools.logger.values import plain
from mlptools.run.rulebook import Rulebook
from mlptools.run.sample_count import SampleCount
from mlptools.run.step_clock import StepClock
from mlptools.text import is_number, is_size

SIZE_KEYS = ("global_batch_size", "train_samples")


class Progress:
    """A run's samples and epochs. Every rank keeps its own, from the same calls."""

    def __init__(self, rulebook: Callable[[], Rulebook]) -> None:
        self._count = SampleCount()
        self.epoch: Any = None  # the latest that the script has begun
        self.sizes: dict[str, int] = {}
        self._step_clock = StepClock()
        self._rulebook = rulebook
        self._ended_epochs = 0
        self.dropped = 0  # the samples by which the epochs so far fell short of train_samples
        self._evaluated = 0  # the samples up to which no evaluation is owed
        self._completed = 0  # the same, but without an evaluation that has yet to give its result
        self._announced = 0  # and those at which one was last said to be due
        self._block_first_epoch, self._block_epochs = 1, 1

    def note_setting(self, key: Any, value: Any) -> None:
        """Keep a logged value if the schedule or the epochs depend on it."""
        if key in SIZE_KEYS and key not in self.sizes and is_size(size := plain(value, key)) and size < 2**63:
            self.sizes[key] = int(size)
            vars(self).pop("schedule", None)

    @property
    def samples(self) -> float | None:
        """The samples so far, or None if none were counted. It waits for any counts that lie on a device."""
        return self._count.read()

    @property
    def evaluated(self) -> int:
        """The samples up to which a run that went on from here would owe no evaluation."""
        return max(self._completed, self._announced if self._announced < self._position() else 0)

    def add(self, samples: SupportsFloat) -> None:
        """Count more samples, without waiting for a device."""
        self._count.add(samples)

    def pace(self) -> dict[str, float] | None:
        """Return the value of a tracked_stats record if one is due, and no count is still on a device."""
        if self._count.is_on_device:
            return None
        return self._step_clock.statistics(self.samples, self.sizes.get("global_batch_size"))

    def go_on_from(self, samples: Any, epoch: Any, evaluated: int | None = None, dropped: int = 0) -> None:
        """Take an earlier process's progress. Unless it says how far it has `evaluated`, it owes no evaluation."""
        self._count, self.epoch, self.dropped = SampleCount(samples), epoch, dropped
        self._evaluated = self._completed = self._position() if evaluated is None else evaluated
        self._announced = 0
        self.restart_step_clock()

    def note_evaluation(self, is_done: bool = True) -> None:
        """Note that an evaluation has begun at this point, or that it is done too."""
        self._evaluated = self._position()
        if is_done:
            self._completed = self._evaluated
        self.restart_step_clock()

    def restart_step_clock(self) -> None:
        self._step_clock.restart(self.samples)

    def note_end_of_epoch(self) -> None:
        """Count an epoch as whole, even if it has dropped its last batch or filled it up."""
        self._ended_epochs += 1
        if self._rulebook().evaluations_per_epoch == 1 and (size := self.sizes.get("train_samples")):
            self._ended_epochs = max(self._ended_epochs, round(self._position() / size))  # which a resumed run needs
            self.dropped = self._ended_epochs * size - int(self.samples or 0)

    def metadata(self, given: dict[str, Any] | None = None, is_of_epoch: bool = False) -> dict[str, Any]:
        """Return an event's metadata: the progress so far, overruled by what the script has `given`."""
        known = {"samples_count": self.samples, "epoch_num": self.epoch}
        merged = {name: value for name, value in known.items() if value is not None} | (given or {})
        if (
            "samples_count" in merged
            and "epoch_num" not in (given or {})
            and not is_of_epoch
            and self._works_out_epochs()
        ):
            samples = plain(merged["samples_count"], "samples_count")
            merged |= {"epoch_num": self._in_epochs(samples)} if is_number(samples) else {}
        return merged

    def opening_of_block(self, is_in_epoch: bool) -> dict[str, Any]:
        """Return what the start of a block needs besides, while no samples are counted."""
        if self.samples is not None:
            return {}
        self._block_first_epoch = (self.epoch or 0) + (not is_in_epoch)
        if not (self._ended_epochs or (self.epoch or 0) > 1):
            return {"samples_count": 0}
        return {"first_epoch_num": self._block_first_epoch, "epoch_count": self._block_epochs}

    def closing_of_block(self) -> dict[str, Any]:
        """Return what the end of a block needs besides, while no samples are counted."""
        if self.samples is not None or self.epoch is None:
            return {}
        self._block_first_epoch = min(self._block_first_epoch, self.epoch)
        self._block_epochs = self.epoch - self._block_first_epoch + 1
        return {"first_epoch_num": self._block_first_epoch}

    def warn_if_epochs_are_unknown(self) -> None:
        """Warn if the rules want epoch_num, the samples do not give it, and the script has given none so far."""
        rulebook = self._rulebook()
        if rulebook.wants_epochs and not self._works_out_epochs() and self.epoch is None:
            remedy = "log train_samples through the run" if rulebook.counts_passes else "pass it to run.evaluation()"
            warn_on_rank_0(
                f"the rules want epoch_num with each accuracy, which cannot be worked out; {remedy}, or use run.epoch()"
            )

    @functools.cached_property
    def schedule(self) -> Evaluations | None:
        """The evaluations that the closed division's rules ask for, or None if they cannot be told."""
        batch_size, train_samples = map(self.sizes.get, SIZE_KEYS)
        return self._rulebook().evaluations(batch_size, train_samples) if batch_size else None

    def would_be_due_at(self, samples: int) -> bool:
        """Return whether an evaluation is due once this many samples are counted. Nothing is noted."""
        passed = max(self._evaluated, self._announced)
        return self.schedule is not None and samples + self.dropped >= self.schedule.following(passed)

    def is_evaluation_due(self) -> bool:
        """Return whether training has passed a point of the schedule since it last evaluated or was told to."""
        if (schedule := self.schedule) is None:
            needed = SIZE_KEYS if self._rulebook().evaluations_per_epoch else SIZE_KEYS[:1]
            missing = [key for key in needed if key not in self.sizes]
            reason = f"{missing[0]} is not logged" if missing else "mlptools knows none for this benchmark and round"
            raise MlptoolsError(f"the schedule of evaluations cannot be told: {reason}")
        position = self._position()
        if position > self._announced:
            self._evaluated = max(self._evaluated, self._announced)
            self._completed = max(self._completed, self._announced)
        if is_due := position >= schedule.following(self._evaluated):
            self._announced = position
        return is_due

    def _position(self) -> int:
        return int(self.samples or 0) + self.dropped

    def _works_out_epochs(self) -> bool:
        """Tell whether epoch_num comes from the samples. A script's own count is too coarse only within an epoch."""
        rulebook = self._rulebook()
        is_wanted = rulebook.wants_epochs and (self.epoch is None or (rulebook.evaluations_per_epoch or 0) > 1)
        return is_wanted and rulebook.counts_passes and "train_samples" in self.sizes

    def _in_epochs(self, samples: float) -> float:
        """Return the passes over the data. Passes that drop their last batch, or fill it up, are whole too."""
        size, batch = self.sizes["train_samples"], self.sizes.get("global_batch_size", 1)
        passes = (size, size // batch * batch, -(-size // batch) * batch)
        return next((int(samples // each) for each in passes if each and samples % each == 0), samples / size)
