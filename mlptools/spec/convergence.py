"""Where the reference's runs converge at a batch size, as a guide to where another run will."""

import functools
import itertools
import statistics
from collections.abc import Sequence

from msgspec import Struct

from mlptools.spec import upstream
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.references import Rcps, limit_for, trimmed_mean
from mlptools.spec.rounds import Round


class ReferenceRuns(Struct, frozen=True):
    """The samples or epochs that the reference's runs need at one batch size."""

    mean: float  # without the runs that a score drops
    median: float
    deviation: float
    fastest: float
    slowest: float
    interval: float | None  # between their evaluations; None if all converge at the same one
    minimum: float  # the RCP limit
    runs: tuple[float, ...]  # in order; between two batch sizes, each lies between the runs of its rank


def progress_field(ruleset: Round, benchmark: str) -> str:
    """Return the field of an evaluation's metadata that a benchmark's references count."""
    if benchmark_named(benchmark).fid_and_clip_target:
        return ruleset.checkpoint_field
    return "samples_count" if benchmark in upstream.rcp_tables().counted_in_samples else "epoch_num"


@functools.lru_cache(maxsize=256)
def reference_runs(rcps: Rcps, batch_size: float) -> ReferenceRuns | None:
    """Return the reference's runs, interpolated between the nearest batch sizes, or None where there is no limit.

    References that the RCP check prunes count here, as they still show how runs at their batch size converge.
    """
    entries = rcps.entries
    limit = limit_for(rcps, batch_size)
    if limit is None:
        return None
    above = min((each for each in entries if each.batch_size >= batch_size), key=lambda each: each.batch_size)
    smaller = [each for each in entries if each.batch_size <= batch_size]
    below = max(smaller, key=lambda each: each.batch_size, default=above)
    span = above.batch_size - below.batch_size
    share = (batch_size - below.batch_size) / span if span else 0.0

    def usual(runs: Sequence[float]) -> float:
        return trimmed_mean(runs, rcps.benchmark) or statistics.fmean(runs)

    mean, median, deviation, fastest, slowest = (
        (1 - share) * measure(below.runs) + share * measure(above.runs)
        for measure in (usual, statistics.median, statistics.pstdev, min, max)
    )
    points = sorted(set((below if share < 0.5 else above).runs))
    interval = min((later - earlier for earlier, later in itertools.pairwise(points)), default=None)
    size = max(len(below.runs), len(above.runs))
    ranked = zip(_by_rank(below.runs, size), _by_rank(above.runs, size), strict=True)
    runs = tuple(low + share * (high - low) for low, high in ranked)
    return ReferenceRuns(mean, median, deviation, fastest, slowest, interval, limit.minimum, runs)


def _by_rank(runs: Sequence[float], size: int) -> list[float]:
    """Return `size` runs in order, of which some are repeats if there are fewer."""
    in_order = sorted(runs)
    return [in_order[int((rank + 0.5) * len(runs) / size)] for rank in range(size)]
