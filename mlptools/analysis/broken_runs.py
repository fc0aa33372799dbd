"""Find a run whose training is broken, and whose speed so means nothing."""

import bisect
import itertools
import math
import re
import statistics
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from mlptools.records.keys import PROGRESS_UNITS
from mlptools.runlog.losses import Loss
from mlptools.runlog.same_value import is_same
from mlptools.spec.benchmarks import KNOWN, benchmark_named
from mlptools.submission.load.results import LoggedRun
from mlptools.text import is_finite, is_number

_MARGIN = 0.1  # by which sound runs hardly ever part
_ONE_BATCH = 0.3  # and by how much more they may in the loss of a single step; a mean of several differs less
_PLUNGE = 1.2  # the factor by which a loss then falls while the progress doubles
_HYPERPARAMETERS = re.compile(r"global_batch_size|opt_|learning_rate|warmup|lora_|dropout|max_sequence_length")

Kind = Literal["evaluation", "training"]


class Break(Struct, kw_only=True):
    """The place from which a run's loss is not finite, or stays far above another side's."""

    side: int  # its place among the sides, from 0
    path: str
    line: int
    kind: Kind
    progress: float | None
    progress_unit: str | None
    value: str | float  # as text if it is not finite
    other_value: float | None = None  # the other side's there, unless the loss is not finite


class _Level(NamedTuple):
    mean: float
    points: int


class _Curve:
    """A run's losses against its progress. Those of training are noisy, so they count by their later half's mean."""

    def __init__(self, kind: Kind, unit: str | None, losses: Sequence[Loss]) -> None:
        self.kind, self.unit = kind, unit
        self.points: list[Loss] = []
        self._places: list[float] = []
        for each in losses:
            if each.progress is not None and each.progress > (self._places or [-1])[-1] and math.isfinite(each.value):
                self.points.append(each)
                self._places.append(each.progress)
        self._sums = [0.0, *itertools.accumulate(each.value for each in self.points)]

    def at(self, progress: float) -> _Level | None:
        """Return the loss as of the last point up to a progress."""
        if not (end := bisect.bisect_right(self._places, progress)):
            return None
        start = bisect.bisect_right(self._places, self._places[end - 1] / 2) if self.kind == "training" else end
        if (points := end - start) <= 1:
            return _Level(self.points[end - 1].value, 1)
        return _Level((self._sums[end] - self._sums[start]) / points, points)

    def limit_at(self, progress: float, points: int) -> float:
        """Return the most that a sound run's loss may be there, if that is the mean of so many points."""
        level = self.at(progress)
        assert level
        if self.kind == "evaluation":
            return level.mean + _MARGIN * abs(level.mean)
        # Seeds differ in when a loss first plunges, so there a run may lag by half of its progress.
        earlier = self.at(progress / 2)
        mean = earlier.mean if earlier and earlier.mean > _PLUNGE * level.mean else level.mean
        return mean + (_MARGIN + _ONE_BATCH / min(points, level.points)) * abs(mean)


def not_finite(side: int, runs: Sequence[LoggedRun]) -> Break | None:
    """Return the first loss or accuracy that is not finite, unless its run has recovered and reached the target."""
    for run in runs:
        found = []
        for kind, unit, points in _logged(run):
            bad = [each for each in points if not is_finite(each.value)]
            if bad and not (run.is_complete and is_finite(points[-1].value)):
                found.append(_break(side, run, kind, unit, bad[0], _spelling(bad[0].value)))
        if found:
            return min(found, key=lambda each: each.line)
    return None


def far_above(side: int, runs: Sequence[LoggedRun], others: Sequence[LoggedRun]) -> Break | None:
    """Return where an unfinished run parts for good from the other runs that have its hyperparameters."""
    for run in (each for each in runs if not each.is_complete):
        alike = [_curves(each) for each in others if have_same_hyperparameters(run, each)]
        own = _curves(run)
        references = {kind: [each[kind] for each in alike if each[kind].unit == own[kind].unit] for kind in own}
        evaluation, training = (_parting(side, run, own[kind], references[kind]) for kind in own)
        is_vouched_for = not evaluation and any(
            each.at(point.progress or 0) for each in references["evaluation"] for point in own["evaluation"].points[-1:]
        )
        if training and is_vouched_for and training.line == own["training"].points[0].line:
            training = None  # it is logged on another scale, such as the sum over the ranks
        if found := list(filter(None, [evaluation, training])):
            return min(found, key=lambda each: each.line)
    return None


def have_same_hyperparameters(one: LoggedRun, other: LoggedRun) -> bool:
    """Tell whether two runs agree on all that both log and that decides how fast a loss falls."""
    first, second = one.log.settings, other.log.settings
    return all(is_same(first[key], second[key]) for key in first.keys() & second.keys() if _HYPERPARAMETERS.search(key))


def _logged(run: LoggedRun) -> list[tuple[Kind, str | None, Sequence[Any]]]:
    field = run.losses.field
    unit = field and PROGRESS_UNITS.get(field, "steps")
    return [("evaluation", run.log.progress_unit, run.log.evaluations), ("training", unit, run.losses.points)]


def _curves(run: LoggedRun) -> dict[Kind, _Curve]:
    curves = {}
    for kind, unit, points in _logged(run):
        is_loss = kind == "training" or _evaluates_a_loss(run)
        losses = [Loss(each.value, each.progress, each.line) for each in points if is_loss and is_number(each.value)]
        curves[kind] = _Curve(kind, unit, losses)
    return curves


def _evaluates_a_loss(run: LoggedRun) -> bool:
    if run.log.benchmark in KNOWN:
        return benchmark_named(run.log.benchmark).evaluates_loss
    return bool(run.target and run.target.is_real and not run.target.bounds[0].higher_is_better)


def _parting(side: int, run: LoggedRun, curve: _Curve, references: Sequence[_Curve]) -> Break | None:
    """Return the first of the points at a curve's end that all lie far above the references' median."""
    found = None
    for point in reversed(curve.points):
        progress = point.progress or 0
        levels = {each: level for each in references if (level := each.at(progress))}
        if not levels or not (own := curve.at(progress)):
            break
        if own.mean <= statistics.median(each.limit_at(progress, own.points) for each in levels):
            break
        found = _break(side, run, curve.kind, curve.unit, point, own.mean)
        found.other_value = statistics.median(level.mean for level in levels.values())
    return found


def _break(side: int, run: LoggedRun, kind: Kind, unit: str | None, point: Any, value: str | float) -> Break:
    unit = unit and benchmark_named(run.log.benchmark).unit_of(point.progress or 0, unit)
    path = run.result.path
    return Break(
        side=side, path=path, line=point.line, kind=kind, progress=point.progress, progress_unit=unit, value=value
    )


def _spelling(value: Any) -> str:
    parts = value.values() if isinstance(value, dict) else [value]
    return "NaN" if any(isinstance(each, float) and math.isnan(each) for each in parts) else "infinite"
