"""The form of what is known of submitters' runs: where they converge, and their learning curve on the way."""

import bisect
import math

from msgspec import Struct


class Curve(Struct, frozen=True):
    """A learning curve that holds for one target.

    At each share of the progress that a run needs in all, it gives the mean logarithm of the distance from the
    target, and that logarithm's standard deviation between runs.
    """

    target: float
    shares: tuple[float, ...]
    means: tuple[float, ...]
    deviations: tuple[float, ...]

    def at(self, share: float) -> tuple[float, float]:
        """Return the mean and deviation at a share. Beyond the table the mean goes straight on, ever less surely."""
        index = bisect.bisect(self.shares, share, 1, len(self.shares) - 1)
        (start, end), (first_mean, last_mean), (first_deviation, last_deviation) = (
            column[index - 1 : index + 1] for column in (self.shares, self.means, self.deviations)
        )
        along = math.log(share / start) / math.log(end / start)
        within, rise = min(1.0, max(0.0, along)), last_mean - first_mean
        deviation = first_deviation + within * (last_deviation - first_deviation)
        return first_mean + along * rise, math.hypot(deviation, (along - within) * rise)


class Habit(Struct, frozen=True, repr_omit_defaults=True):
    """Where some runs converged, and how they got there."""

    end: tuple[float, float] | None = None  # the mean and the spread, in units of the reference's median
    curve: Curve | None = None


class Habits(Struct, frozen=True, repr_omit_defaults=True):
    """How submitters' runs of one benchmark go. The default is for a benchmark of which none are known."""

    usual: Habit = Habit()
    by_batch_size: dict[float, Habit] = {}  # where several companies have run one
    levels: tuple[float, float] = (0.1, 0.9)  # of the forecast's distribution, between which four runs in five ended
