"""Advice on what must be done before a run: flushing caches, and choosing a seed."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, advice, at
from mlptools.text import show


@advice(
    "cache-not-cleared",
    "warning",
    why="Caches must be flushed, or the system restarted, before a run. The official checker takes any value.",
    fix="Flush the page cache and log true; mlptools launch --clear-caches does both.",
    section="§6.1",
)
def cache_not_cleared(log: ExaminedLog) -> Iterator[Remark]:
    """Find a cache_clear that says that the cache was not cleared."""
    if log.is_own_benchmark:
        return
    records = log.records.all("cache_clear") if log.ruleset.requires_cache_flush else []
    denials = [record for record in records if str(record.value).lower() in ("false", "0", "none", "")]
    if denials and (len(denials) == len(records) or any(record.value is not None for record in denials)):
        yield at(denials[0], f"cache_clear is {show(denials[0].value)}, expected true")


@advice(
    "no-seed",
    "warning",
    why="A seed must be logged. A single log passes without one, but a closed submission does not.",
    fix="Log the seed, as a whole number; mlptools.Run does.",
    section="§5.1",
)
def no_seed(log: ExaminedLog) -> Iterator[Remark]:
    """Find a finished run without a seed that the submission check could read."""
    if not log.is_complete:
        return
    is_checked = log.division == "closed" and log.ruleset.checks_seeds and not log.is_own_benchmark
    if not (is_checked or log.ruleset.requires_seed) or "seed" in log.records.last_flaws:
        return
    refusal = "; the submission check will refuse this run" if is_checked else ""
    if not log.records.all("seed") and log.has_evaluated:
        yield Remark(f"no seed is logged{refusal}", key="seed")
    for record in log.records.all("seed"):
        try:
            int(record.value)
        except (TypeError, ValueError, OverflowError):
            yield at(record, f"seed is {show(record.value)}, not a whole number{refusal}")
            return
