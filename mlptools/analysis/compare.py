"""Say why one run or result is slower than another, in parts that add up to the gap."""

import math
import os
from collections.abc import Iterator, Sequence

from msgspec import Struct

from mlptools.analysis.broken_runs import Break, far_above, not_finite
from mlptools.analysis.setting_differences import Setting, differing_settings
from mlptools.analysis.shared_seeds import SharedSeed, shared_seeds
from mlptools.analysis.sides import Side, Source, read_sides
from mlptools.analysis.slowdown import Basis, noise_between, require_paces, slowdown_of
from mlptools.check.options import check_options
from mlptools.records.reader import StrPath
from mlptools.spec import references
from mlptools.submission.load.options import SubmissionOptions
from mlptools.text import is_size

PARTS = ("convergence", "throughput", "evaluation", "other", "scaling")


class Ratios(Struct, kw_only=True):
    """A side over the first. `minutes` is `progress` over `throughput`, times `overhead` and `scaling`."""

    minutes: float
    progress: float
    throughput: float
    overhead: float  # of the time on the clock over that in training
    scaling: float


class Gap(Struct, kw_only=True):
    """A side less the first, in minutes. Its five parts add up to `minutes`."""

    path: str
    minutes: float
    convergence: float
    throughput: float
    evaluation: float
    other: float
    scaling: float
    evaluation_counts_as: str  # the part that holds it, which is another one where a side does not show it
    spread_minutes: float | None  # the gap that chance alone gives in 19 of 20 cases; None if nothing tells
    is_within_spread: bool
    ratios: Ratios | None  # None if a side has spent no time on training
    slowdown: float  # the fraction that --fail-if-slower judges
    slowdown_in: Basis
    slowdown_noise: float | None  # that which the noise of the steps gives in 19 of 20 cases
    is_too_slow: bool | None = None  # None without --fail-if-slower
    broken: Break | None  # a run of either side whose loss makes its speed meaningless
    fails_gate: bool | None = None  # by being too slow or broken; None without --fail-if-slower
    scaling_efficiency: float | None  # of the larger system, where both have one kind of accelerator
    notes: list[str]
    shared_seeds: list[SharedSeed] = []


class Comparison(Struct):
    """The sides in the order given, a gap for each after the first, and the settings that differ."""

    sides: list[Side]
    gaps: list[Gap]
    settings: list[Setting]
    fail_if_slower: float | None = None  # in percent


def compare_runs(first: StrPath, *others: StrPath, ruleset: str | None = None, usage: str | None = None) -> Comparison:
    """Compare logs or result folders with the first, and return the fields of `mlptools compare --format json`.

    One that is not finished is projected from its pace. Raise CheckError if they are of different models, count
    progress in different units, or show no pace.
    """
    options = SubmissionOptions(logs=check_options(ruleset, usage))
    return compare_sources(read_sides([os.fspath(path) for path in (first, *others)], options))


def compare_sources(sources: Sequence[Source], fail_if_slower: float | None = None) -> Comparison:
    """Compare sides that have been read, and say which are broken, or slower than the first by over a percentage."""
    sides = [source.side for source in sources]
    gaps = [_gap(sources[0], other, index) for index, other in enumerate(sources[1:], 1)]
    if fail_if_slower is not None:
        for source in sources:
            require_paces(source)
        for gap in gaps:
            gap.is_too_slow = round(gap.slowdown, 9) > max(fail_if_slower / 100, gap.slowdown_noise or 0)
            # A side that learns better than the first has done nothing wrong.
            is_broken = gap.broken is not None and (gap.broken.side != 0 or gap.broken.other_value is None)
            gap.fails_gate = gap.is_too_slow or is_broken
    settings = differing_settings([source.settings for source in sources], [side.accelerators for side in sides])
    return Comparison(sides, gaps, settings, fail_if_slower)


def _gap(first: Source, second: Source, index: int) -> Gap:
    """Split the gap. Training time is progress times pace, and each factor is weighed by the mean of the other."""
    one, other = first.side, second.side
    holders = _holders(first, second)
    times_1, times_2 = _times(one, holders), _times(other, holders)
    pace_1, pace_2 = times_1["throughput"] / one.progress, times_2["throughput"] / other.progress
    spread = _spread(first, second)
    is_within_spread = spread is not None and abs(other.minutes - one.minutes) <= spread
    slowdown, basis = slowdown_of(first, second, is_beyond_chance=spread is not None and not is_within_spread)
    return Gap(
        path=other.path,
        minutes=other.minutes - one.minutes,
        convergence=(other.progress - one.progress) * (pace_1 + pace_2) / 2,
        throughput=(pace_2 - pace_1) * (one.progress + other.progress) / 2,
        evaluation=times_2["evaluation"] - times_1["evaluation"],
        other=times_2["other"] - times_1["other"],
        scaling=(other.minutes - other.raw_minutes) - (one.minutes - one.raw_minutes),
        evaluation_counts_as=holders["evaluation"],
        spread_minutes=spread,
        is_within_spread=is_within_spread,
        ratios=_ratios(one, other, pace_1 / pace_2) if pace_1 and pace_2 else None,
        slowdown=slowdown,
        slowdown_in=basis,
        slowdown_noise=noise_between(first, second),
        broken=_broken(first, second, index),
        scaling_efficiency=_scaling_efficiency(one, other),
        notes=list(_notes((first, second), holders)),
        shared_seeds=list(shared_seeds(*([run.log for run in each.entry.result.runs] for each in (first, second)))),
    )


def _broken(first: Source, second: Source, index: int) -> Break | None:
    """Return where a run of the side at `index` breaks, or else one of the first side."""
    one, other = (each.entry.counted if each.side.is_finished else each.entry.result.runs for each in (first, second))
    return not_finite(index, other) or not_finite(0, one) or far_above(index, other, one) or far_above(0, one, other)


def _holders(*sources: Source) -> dict[str, str]:
    """Return the part that holds each kind of time. What one side hides in another part goes there for both."""
    splits = [source.split for source in sources]
    hiding = {"throughput" if each.evaluates_in_blocks else "other" for each in splits if each.evaluation is None}
    is_other_apart = len(hiding) < 2 and all(each.has_blocks for each in splits)
    holders = {"throughput": "throughput", "other": "other" if is_other_apart else "throughput"}
    return holders | {"evaluation": holders[max(hiding)] if hiding else "evaluation"}


def _times(side: Side, holders: dict[str, str]) -> dict[str, float]:
    own = {"throughput": side.train_minutes, "evaluation": side.eval_minutes or 0.0, "other": side.other_minutes}
    return {part: math.fsum(minutes for kind, minutes in own.items() if holders[kind] == part) for part in own}


def _notes(sources: Sequence[Source], holders: dict[str, str]) -> Iterator[str]:
    holder = "training" if holders["evaluation"] == "throughput" else "other time"
    for side in (source.side for source in sources if source.side.eval_minutes is None):
        yield f"{side.path} does not show when it evaluates, so both sides' evaluation counts as {holder}"


def _ratios(one: Side, other: Side, throughput: float) -> Ratios:
    progress, raw_minutes = other.progress / one.progress, other.raw_minutes / one.raw_minutes
    return Ratios(
        minutes=other.minutes / one.minutes,
        progress=progress,
        throughput=throughput,
        overhead=raw_minutes * throughput / progress,
        scaling=other.minutes / one.minutes / raw_minutes,
    )


def _spread(first: Source, second: Source) -> float | None:
    """Return two standard errors of the gap.

    A single log varies as the other side's runs do, or the reference's. A projection varies only with its steps.
    """
    finished = [source for source in (first, second) if source.side.is_finished]
    measured = [_variation(source) for source in finished if source.side.runs > 1]
    errors = [(side.noise or 0) * first.side.minutes for side in (first.side, second.side) if not side.is_finished]
    for source in finished:
        variation = _variation(source) if source.side.runs > 1 or not measured else measured[0]
        if variation is None:
            return None
        errors.append(variation * source.side.minutes / math.sqrt(source.side.runs))
    return 2 * math.hypot(*errors) if finished or any(errors) else None


def _variation(source: Source) -> float | None:
    """Return the deviation of a side's times as a fraction, or for a single log that of the nearest reference."""
    if source.side.deviation_minutes is not None:
        return source.side.deviation_minutes / source.side.minutes
    batch_size = source.settings.get("global_batch_size")
    points = references.reference_points(source.entry.result.rcps)
    if not points or batch_size is None or not is_size(batch_size):
        return None
    nearest = min(points, key=lambda point: abs(math.log(point.batch_size / batch_size)))
    return nearest.deviation / nearest.mean


def _scaling_efficiency(one: Side, other: Side) -> float | None:
    smaller, larger = sorted((one, other), key=lambda side: side.accelerators or 0)
    if one.accelerator != other.accelerator or one.accelerators == other.accelerators:
        return None
    rates = smaller.throughput_per_accelerator, larger.throughput_per_accelerator
    return rates[1] / rates[0] if rates[0] and rates[1] else None
