"""The RCP check of one result: did its runs converge faster than the reference allows?"""

import itertools
import math
import statistics
from typing import Any, Literal

from msgspec import Struct

from mlptools.spec import references, upstream
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.load.convergence import Convergence
from mlptools.submission.load.results import Result, commonest
from mlptools.submission.load.system import read_system
from mlptools.text import count, is_number, listing, rounded, show

_NOT_CONVERGED = 1e9


class Rcp(Struct, kw_only=True):
    """`mean` is the runs' trimmed mean; `margin` is how far above `minimum` it lies, as a fraction.

    With too few runs to trim, the check is skipped, and `margin` is that of their plain mean.
    """

    verdict: Literal["pass", "fail", "skipped"]
    factor: float | None = None
    explanation: str
    batch_size: float | None = None
    reference: str | None = None
    reference_mean: float | None = None
    minimum: float | None = None
    mean: float | None = None
    margin: float | None = None
    waived: bool = False
    notes: list[str] = []
    official_crash: str | None = None


def is_closed(result: Result) -> bool:
    return _why_not_closed(result) is None


def _why_not_closed(result: Result) -> str | None:
    """Say why a result does not count as closed. The official tools go by the system file's exact spelling."""
    if system := read_system(result.folder.system_file):
        source, division = "the system file's", system.get("division")
    else:
        source, division = "the logs'", commonest(run.result.division for run in result.runs)
    if division is None:
        return "the system file gives no division" if system else "no log gives a readable submission_division"
    return None if division == "closed" else f'{source} division is {show(division)}, not "closed"'


def check_rcp(result: Result, has_waiver: bool) -> Rcp:
    if why := why_skipped(result):
        return Rcp(verdict="skipped", explanation=why)
    by_path = {run.result.path: run for run in result.runs}
    runs = {by_path[log].name: by_path[log].convergence or Convergence() for log in result.folder.logs}
    rcp = _check_runs(result, runs)
    rcp.waived = has_waiver and rcp.verdict == "fail" and rcp.batch_size is not None
    crashes = sorted(f"in {name}, {run.crash}" for name, run in runs.items() if run.crash)
    rcp.official_crash = crashes[0] if crashes else rcp.official_crash
    if key := commonest(run.batch_size_key for run in runs.values()):
        rcp.notes.append(
            f"the official check takes the batch size from the {show(key)} record, because it matches "
            "global_batch_size anywhere in a line"
        )
    return rcp


def why_skipped(result: Result) -> str | None:
    """Say why no RCP check applies to a result, if none does."""
    if not result.has_official_rules:
        return "the benchmark has its own rules"
    if not result.ruleset.checks_rcp:
        return "RCPs apply from round 1.0 on"
    if why := _why_not_closed(result):
        return why
    return None if benchmark_named(result.benchmark).has_rcps else f"{result.benchmark} has no RCPs"


def _failed(why: str, batch_size: float | None = None) -> Rcp:
    return Rcp(verdict="fail", factor=1.0, explanation=why, batch_size=batch_size)


def _check_runs(result: Result, runs: dict[str, Convergence]) -> Rcp:
    if why := _why_not_alike(runs):
        return _failed(why)
    *_, last = runs.values()
    ruleset, benchmark = result.ruleset, last.benchmark
    rcps = references.Rcps(ruleset, benchmark, result.own_rcps)
    if not isinstance(benchmark, str) or not rcps.entries:
        return _failed(f"{ruleset} has no reference convergence points for {show(benchmark)}")
    rcp = _compare(rcps, last.batch_size, {name: run.point for name, run in runs.items()})
    rcp.notes += _thin_references(rcps)
    if benchmark not in upstream.rcp_tables().runs[ruleset.usage]:
        rcp.official_crash = f"its table of run counts lacks {benchmark}"
    return rcp


def _thin_references(rcps: references.Rcps) -> list[str]:
    """Return a note on each of the user's references that has fewer runs than an official one must."""
    needed = references.runs_of_a_reference(rcps.ruleset.usage, rcps.benchmark)
    return [
        f"the reference for batch size {entry.batch_size} has only {len(entry.runs)} of the {needed} runs that §13 asks"
        for entry in (rcps.entries if rcps.own_path else ())
        if len(entry.runs) < needed
    ]


def _why_not_alike(runs: dict[str, Convergence]) -> str | None:
    """Say why the runs have no one benchmark and batch size.

    As officially, a log without them is let through only if the file system lists it first.
    """
    for earlier, run in itertools.pairwise(runs.values()):
        is_foreign = earlier.benchmark is not None and run.benchmark not in (None, earlier.benchmark)
        if earlier.batch_size is not None and run.batch_size != earlier.batch_size and not is_foreign:
            if lacking := sorted(name for name, each in runs.items() if each.batch_size is None):
                return f"there is no global_batch_size in {listing(lacking)}"
            sizes = sorted({show(each.batch_size) for each in runs.values()})
            return f"the runs have different batch sizes: {listing(sizes)}"
        if earlier.benchmark is not None and run.benchmark != earlier.benchmark:
            names = sorted({show(each.benchmark) for each in runs.values()})
            return f"the runs are of different benchmarks: {listing(names)}"
    return None if runs else "there are no runs"


def _compare(rcps: references.Rcps, batch_size: Any, points: dict[str, float | None]) -> Rcp:
    """Hold the points at which the named runs converged against the reference for their batch size."""
    if not is_number(batch_size) or math.isnan(batch_size) or batch_size == -1:
        return _failed(f"the batch size is {show(batch_size)}")
    benchmark, stragglers = rcps.benchmark, sorted(name for name, point in points.items() if point is None)
    if len(stragglers) > (allowed := benchmark_named(benchmark).runs_dropped):
        return _failed(
            f'{listing(stragglers)} did not converge with the status "success"; the limit is {count(allowed, "run")}'
        )
    limit = references.limit_for(rcps, batch_size)
    if limit is None:
        largest = references.reference_points(rcps)[-1].batch_size
        why = f"there is no reference for batch size {rounded(batch_size)}; the largest is {largest}"
        return _failed(why, batch_size)
    mean = references.trimmed_mean([_NOT_CONVERGED if each is None else each for each in points.values()], benchmark)
    if mean is None:
        return _without_verdict([each for each in points.values() if each is not None], limit, batch_size)
    if not mean > 0:
        return Rcp(verdict="fail", explanation=f"the runs converge at {rounded(mean)}", batch_size=batch_size)
    return _verdict(mean, limit, references.limit_for(rcps, batch_size, to_envelope=True), batch_size)


def _verdict(mean: float, limit: references.Limit, by_text: references.Limit | None, batch_size: float) -> Rcp:
    """Return the verdict on a mean. `by_text` is the limit that the written rules would give."""
    margin, factor = mean / limit.minimum - 1, max(1.0, limit.mean / mean)
    rcp = Rcp(
        verdict="pass" if mean >= limit.minimum else "fail",
        factor=factor,
        explanation=f"the runs converge at a mean of {rounded(mean)}, a margin of {margin:+.1%} on the minimum of "
        f"{rounded(limit.minimum)} (reference mean {rounded(limit.mean)}, {limit})",
        batch_size=batch_size,
        reference=str(limit),
        reference_mean=limit.mean,
        minimum=limit.minimum,
        mean=mean,
        margin=margin,
    )
    if by_text and not math.isclose(other := max(1.0, by_text.mean / mean), factor):
        rcp.notes.append(
            f"pruning the references to their lower envelope, as §13 words it, would give the factor {other:.6g}"
        )
    return rcp


def _without_verdict(points: list[float], limit: references.Limit, batch_size: float) -> Rcp:
    """Return the margin of runs that are too few for the official mean, which drops each end."""
    rcp = Rcp(verdict="skipped", explanation="too few runs for a verdict", batch_size=batch_size)
    rcp.reference, rcp.reference_mean, rcp.minimum = str(limit), limit.mean, limit.minimum
    if points:
        mean = statistics.fmean(points)
        rcp.margin = mean / limit.minimum - 1
        subject = "the run converges at" if len(points) == 1 else "the runs converge at a mean of"
        rcp.explanation = (
            f"{subject} {rounded(mean)}, a margin of {rcp.margin:+.1%} on the minimum of {rounded(limit.minimum)} "
            f"({limit}); {rcp.explanation}"
        )
    return rcp
