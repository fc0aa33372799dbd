"""Reference convergence points (RCPs), and the limits that follow from them."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from mlptools.spec import upstream
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.own_rcps import OwnRcps
from mlptools.spec.rounds import Round

_CONFIDENCE = 0.95
_BISECTION_TOLERANCE = 1e-4

Basis = Literal["exact", "interpolated", "smallest"]


class Rcps(Struct, frozen=True):
    """The references of one benchmark: those of the user's file if it has any, and else the round's."""

    ruleset: Round
    benchmark: str
    own: OwnRcps | None = None

    @property
    def own_path(self) -> str | None:
        """The user's file, if the references are from that."""
        return self.own.path if self.own and self.benchmark in self.own.by_benchmark else None

    @property
    def entries(self) -> tuple[upstream.RcpEntry, ...]:
        """The references in their stored order. There are none in some rounds."""
        own = self.own.by_benchmark.get(self.benchmark) if self.own else None
        return own or upstream.rcp_entries(self.ruleset.usage, self.ruleset.version, self.benchmark)


class Point(Struct, frozen=True):
    """How long the reference's runs took to converge at one batch size, in epochs or samples."""

    batch_size: float
    mean: float
    deviation: float
    sample_size: int


class Limit(Struct, frozen=True):
    """What runs at one batch size are held to, and the batch sizes of the references behind it."""

    mean: float
    minimum: float
    basis: Basis
    references: tuple[float, ...]

    def __str__(self) -> str:
        sizes = " and ".join(f"{size:g}" for size in self.references)
        return {
            "exact": f"the reference for batch size {sizes}",
            "interpolated": f"interpolated between the references for batch sizes {sizes}",
            "smallest": f"the reference for batch size {sizes}, the smallest in use",
        }[self.basis]


def runs_of_a_reference(usage: str, benchmark: str) -> int:
    """Return how many runs the written rules ask of a reference, which is twice as many as of a result."""
    return 2 * (upstream.required_runs(usage, benchmark) or 0)


def trimmed_mean(values: Sequence[float], benchmark: str) -> float | None:
    """Return the mean without the lowest and highest values that the benchmark drops, or None if none are left."""
    dropped = benchmark_named(benchmark).runs_dropped
    kept = sorted(values)[dropped : len(values) - dropped]
    return sum(kept) / len(kept) if kept else None


@functools.lru_cache(maxsize=256)
def reference_points(rcps: Rcps) -> tuple[Point, ...]:
    """Return a benchmark's reference points in order of batch size."""
    return tuple(sorted((_point(entry, rcps.benchmark) for entry in rcps.entries), key=lambda point: point.batch_size))


def _point(entry: upstream.RcpEntry, benchmark: str) -> Point:
    values = entry.runs
    size = len(values) - 2 * benchmark_named(benchmark).runs_dropped
    mean = sum(values) / len(values)
    deviation = math.sqrt(sum((value - mean) ** 2 for value in values) / len(values))
    return Point(entry.batch_size, trimmed_mean(values, benchmark) or math.nan, deviation, size)


def pruned(points: Sequence[Point], to_envelope: bool = False) -> list[Point]:
    """Return the points that remain after dropping those that converge more slowly than their neighbours imply.

    The official checker makes one forward pass. With `to_envelope` it is the whole lower envelope, which the text of
    section 13 asks for.
    """
    fastest = min(points, key=lambda point: point.mean)
    kept = [point for point in points if point.batch_size >= fastest.batch_size]
    index = 1
    while index < len(kept) - 1:
        if kept[index].mean > _between(kept[index - 1], kept[index + 1], kept[index].batch_size, 0).mean:
            del kept[index]
            index = max(1, index - 1) if to_envelope else index
        else:
            index += 1
    # Where two references share a batch size, the first stands for both.
    sizes = dict.fromkeys(point.batch_size for point in kept)
    return [next(point for point in points if point.batch_size == size) for size in sizes]


def limit_for(rcps: Rcps, batch_size: float, to_envelope: bool = False) -> Limit | None:
    """Return the RCP limit at a batch size, or None if no reference is that large, so that no result can pass."""
    if not rcps.entries:
        return None
    runs = upstream.required_runs(rcps.ruleset.usage, rcps.benchmark) or 0
    points = pruned(reference_points(rcps), to_envelope)
    below = [point for point in points if point.batch_size < batch_size]
    above = next((point for point in points if point.batch_size >= batch_size), None)
    if above is None:
        return None
    basis: Basis = "exact" if above.batch_size == batch_size else "interpolated" if below else "smallest"
    sources = (below[-1], above) if basis == "interpolated" else (above,)
    point = _between(below[-1], above, batch_size, 2 * runs) if basis == "interpolated" else above
    minimum = _minimum(point, runs) - benchmark_named(rcps.benchmark).rcp_allowance
    # The official checker compares with mean / (mean / minimum), which can differ in the last bit.
    minimum = point.mean / (point.mean / (minimum or math.ulp(1)))
    return Limit(point.mean, minimum, basis, tuple(source.batch_size for source in sources))


def _between(low: Point, high: Point, batch_size: float, sample_size: int) -> Point:
    def interpolate(start: float, end: float) -> float:
        if batch_size >= high.batch_size:
            return end
        return (end - start) / (high.batch_size - low.batch_size) * (batch_size - low.batch_size) + start

    return Point(batch_size, interpolate(low.mean, high.mean), interpolate(low.deviation, high.deviation), sample_size)


def _minimum(point: Point, runs: int) -> float:
    """Return the lowest mean that a one-sided t-test against the reference still accepts."""
    if point.deviation == 0:
        return point.mean
    sizes = point.sample_size, runs - 2
    exact = point.mean - t_quantile(sum(sizes) - 2) * point.deviation * math.sqrt(1 / sizes[0] + 1 / sizes[1])
    # The official checker bisects; taking the same steps settles a result on the edge the same way.
    low, high = 0.0, point.mean
    while high - low > _BISECTION_TOLERANCE:
        middle = (low + high) / 2
        low, high = (low, middle) if middle > exact else (middle, high)
    return (low + high) / 2


@functools.cache
def t_quantile(freedom: int) -> float:
    """Return Student's t at 95%. Importing scipy for it would take longer than checking a whole submission."""
    low, high = 0.0, math.pi / 2  # t = sqrt(freedom) * tan(angle)
    while low < (angle := (low + high) / 2) < high:
        # P(|T| < t) is a finite series for whole degrees of freedom (Abramowitz and Stegun, 26.7.3 and 26.7.4).
        is_odd, cosine = freedom % 2, math.cos(angle)
        term, series = cosine if is_odd else 1.0, 0.0
        for power in range(is_odd, freedom - 1, 2):
            series += term
            term *= cosine**2 * (power + 1) / (power + 2)
        inside = 2 / math.pi * (angle + math.sin(angle) * series) if is_odd else math.sin(angle) * series
        low, high = (low, angle) if inside > 2 * _CONFIDENCE - 1 else (angle, high)
    return math.sqrt(freedom) * math.tan(angle)
