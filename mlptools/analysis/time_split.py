"""Split a run's time on the clock into training, evaluation and the rest, as far as its log shows them."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from msgspec import Struct

from mlptools.runlog.intervals import Interval, Timeline, minutes_of, pauses
from mlptools.runlog.model import RunLog
from mlptools.spec.benchmarks import benchmark_named

_LEAST_COVER = 0.01  # of the time between two evaluations, for a block to count as logged there
_LEAST_EVALUATION = 0.001  # of the run's time; a shorter gap between blocks is only that of logging
_NEIGHBOURS = 3  # on each side
_SLOW_FACTOR = 1.3
_LEAST_LOSS = 0.005  # of the run's time


class TimeSplit(Struct, frozen=True):
    """Minutes that add up to the time to train. `evaluation` is None if the log does not show when it evaluates."""

    training: float
    evaluation: float | None
    other: float
    evaluates_in_blocks: bool  # so an evaluation that is not shown is a part of `training`, and not of `other`
    has_blocks: bool = True  # without which all other time is a part of `training`

    @property
    def minutes(self) -> float:
        return self.training + (self.evaluation or 0) + self.other

    @staticmethod
    def mean(splits: "Sequence[TimeSplit]") -> "TimeSplit":
        """Return the mean of several runs' splits."""
        is_shown = any(each.evaluation is not None for each in splits)
        return TimeSplit(
            training=statistics.fmean(each.training for each in splits),
            evaluation=statistics.fmean(each.evaluation or 0 for each in splits) if is_shown else None,
            other=statistics.fmean(each.other for each in splits),
            evaluates_in_blocks=splits[0].evaluates_in_blocks,
            has_blocks=splits[0].has_blocks,
        )


class SlowBlock(Struct, frozen=True):
    """The training up to the evaluation on `line` took `factor` times as long as its neighbours, for its size."""

    path: str
    line: int
    progress: float
    factor: float
    minutes_lost: float
    is_first: bool


def split_time(run: RunLog) -> TimeSplit:
    """Split the time of a run whose clock has stopped."""
    clock = _clock(run)
    blocks, evaluations = _blocks(run, clock), pauses(run)
    busy, evaluating = (Timeline(each).minutes_inside(clock) for each in ([*blocks, *evaluations], evaluations))
    is_shown = bool(evaluations) or benchmark_named(run.benchmark).evaluates_offline
    return TimeSplit(
        training=busy - evaluating,
        evaluation=evaluating if is_shown else None,
        other=minutes_of(clock) - busy,
        evaluates_in_blocks=not _has_room_to_evaluate(run, Timeline(blocks), clock),
        has_blocks=bool(run.blocks),
    )


def slow_blocks(run: RunLog) -> Iterator[SlowBlock]:
    """Yield each stretch between two evaluations that trained much more slowly than those around it."""
    benchmark, clock, evaluations = benchmark_named(run.benchmark), _clock(run), Timeline(pauses(run))
    marks = [] if benchmark.starts_from_checkpoint else [(0.0, clock[0], 0)]
    for each in () if benchmark.evaluates_offline else run.evaluations:
        if each.progress is not None and (not marks or each.progress > marks[-1][0]):
            marks.append((each.progress, each.time_ms, each.line))
    sizes, paces = [], []
    for before, after in itertools.pairwise(marks):
        stretch = before[1], after[1]
        sizes.append(after[0] - before[0])
        paces.append(evaluations.minutes_outside(stretch) / sizes[-1])
    for index, pace in enumerate(paces):
        neighbours = paces[max(0, index - _NEIGHBOURS) : index] + paces[index + 1 : index + 1 + _NEIGHBOURS]
        if len(neighbours) < 2 or (usual := statistics.median(neighbours)) <= 0:
            continue
        lost = (pace - usual) * sizes[index]
        if pace > _SLOW_FACTOR * usual and lost > _LEAST_LOSS * minutes_of(clock):
            progress, _, line = marks[index + 1]
            yield SlowBlock(run.path, line, progress, pace / usual, lost, is_first=marks[index][0] == 0)


def _has_room_to_evaluate(run: RunLog, blocks: Timeline, clock: Interval) -> bool:
    """Return whether most accuracies are logged some time after the end of a block."""
    gaps = [blocks.minutes_since(each.time_ms) for each in run.evaluations]
    return bool(gaps) and statistics.median(gaps) * len(gaps) > _LEAST_EVALUATION * minutes_of(clock)


def _clock(run: RunLog) -> Interval:
    assert run.clock and run.clock.stop_ms is not None
    return run.clock.start_ms, run.clock.stop_ms


def _blocks(run: RunLog, clock: Interval) -> list[Interval]:
    """Return the logged blocks, and each stretch between evaluations for which the log has none."""
    next_starts = [*(block.start_ms for block in run.blocks[1:]), clock[1]]
    logged = [
        (block.start_ms, next_start if block.stop_ms is None else block.stop_ms)
        for block, next_start in zip(run.blocks, next_starts, strict=False)
    ]
    if not logged:
        return [clock]
    stretches = itertools.pairwise([clock[0], *(evaluation.time_ms for evaluation in run.evaluations)])
    covered = Timeline(logged)
    return logged + [each for each in stretches if covered.minutes_inside(each) < _LEAST_COVER * minutes_of(each)]
