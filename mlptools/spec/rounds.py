"""The rounds of MLPerf, what differs between them, and which of them a log belongs to."""

import functools
import time
from collections.abc import Collection
from datetime import date, timedelta
from typing import Any

from msgspec import Struct, structs

from mlptools.errors import CheckError
from mlptools.spec import benchmarks, upstream
from mlptools.spec.upstream import release
from mlptools.text import listing, nearest

USAGES = ("training", "hpc")

_HALF_YEAR = timedelta(days=183)
_NEWER = "; a newer release has it (pip install -U mlperf-logging)"


class Round(Struct, frozen=True):
    """One round of one usage, with the answers that the official tools and the written rules give for it."""

    usage: str
    version: str
    last_day: str | None = None  # of the runs in its published logs; None while it is open
    is_legacy: bool = False  # records are `:::MLL seconds key: JSON`
    checks_seeds: bool = False  # of a closed result
    checks_rcp: bool = False
    checks_system_fields: bool = False
    checks_system_status: bool = False
    applies_rcp_factor: bool = False
    has_weak_scaling: bool = False  # its results lie under strong/ or weak/
    requires_seed: bool = False  # in every division
    requires_cache_flush: bool = False  # HPC's rules have their own terms on where data starts
    requires_whole_output: bool = False  # a result file holds the framework's output too
    logs_precision: bool = False  # and parallelism
    closed_init_minutes: int | None = None  # from init_start to run_start
    open_init_minutes: int | None = None
    checkpoint_field: str = "samples_count"  # which names the checkpoint of an evaluation with several metrics

    def __str__(self) -> str:
        return f"{self.usage} {self.version}"

    @property
    def folder(self) -> str:
        return f"{self.usage}_{self.version}"

    @property
    def has_closed(self) -> bool:
        """Whether its last day lies before today."""
        return self.last_day is not None and self.last_day < str(date.today())

    @property
    def ms_per_unit(self) -> int:
        """The milliseconds in one unit of the time that its rule files see."""
        return 1000 if self.is_legacy else 1

    @property
    def benchmarks(self) -> tuple[str, ...]:
        return upstream.benchmarks_of(self.usage, self.version)

    def is_at_least(self, version: str) -> bool:
        return _numbers(self.version) >= _numbers(version)


# Each entry holds what changed since the round before. For 6.0, the day is that on which its results were published.
KNOWN: dict[str, dict[str, dict[str, Any]]] = {
    "training": {
        "0.6.0": {"last_day": "2019-06-26", "is_legacy": True, "requires_cache_flush": True},
        "0.7.0": {"last_day": "2020-07-24", "is_legacy": False, "closed_init_minutes": 20, "open_init_minutes": 20},
        "1.0.0": {"last_day": "2021-06-22", "checks_seeds": True, "checks_rcp": True, "checks_system_fields": True},
        "1.1.0": {"last_day": "2021-11-11"},
        "2.0.0": {"last_day": "2022-06-17", "closed_init_minutes": 30, "open_init_minutes": 240},
        "2.1.0": {"last_day": "2022-10-27", "applies_rcp_factor": True},
        "3.0.0": {"last_day": "2023-06-07"},
        "3.1.0": {"last_day": "2023-10-14", "checkpoint_field": "step_num"},
        "4.0.0": {"last_day": "2024-05-25", "checkpoint_field": "samples_count", "checks_system_status": True},
        "4.1.0": {"last_day": "2024-10-22", "requires_seed": True},
        "5.0.0": {"last_day": "2025-05-15"},
        "5.1.0": {"last_day": "2025-10-19"},
        "6.0.0": {"last_day": "2026-06-16"},
        "6.1.0": {"logs_precision": True, "requires_whole_output": True},
    },
    "hpc": {
        "1.0.0": {
            "last_day": "2021-11-03",
            "has_weak_scaling": True,
            "checks_seeds": True,
            "checks_rcp": True,
            "checks_system_fields": True,
        },
        "2.0.0": {"last_day": "2022-09-13"},
        "3.0.0": {"last_day": "2023-10-13", "applies_rcp_factor": True},
    },
}


class Choice(Struct, frozen=True):
    ruleset: Round
    reason: str


@functools.cache
def installed() -> tuple[Round, ...]:
    """Return every round of the installed mlperf-logging, each usage's oldest first.

    A round that is not known is taken to be like the one before. Without a last day, it closes half a year after
    that one, unless it is the newest.
    """
    present, found = upstream.installed_rounds(), []
    for usage in USAGES:
        versions = sorted({*KNOWN[usage], *(version for of, version in present if of == usage)}, key=_numbers)
        latest = Round(usage, "")
        for version in versions:
            changes = {"version": version, "last_day": None} | KNOWN[usage].get(version, {})
            if changes["last_day"] is None and latest.last_day and version != versions[-1]:
                changes["last_day"] = str(date.fromisoformat(latest.last_day) + _HALF_YEAR)
            found.append(latest := structs.replace(latest, **changes))
    return tuple(each for each in found if (each.usage, each.version) in present)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def matching(version: str | None, usage: str | None) -> list[Round]:
    """Return the rounds that the user's options leave. 5.1 and v5.1 mean 5.1.0."""
    if usage not in (None, *USAGES):
        raise CheckError(f"unknown usage {usage!r}: choose training or hpc")
    of_usage = [ruleset for ruleset in installed() if usage in (None, ruleset.usage)]
    if version is None:
        return of_usage
    number = str(version).removeprefix("v")
    spellings = (number, f"{number}.0")
    found = [ruleset for ruleset in of_usage if ruleset.version in spellings]
    if not found:
        is_later = any(each in KNOWN["training"] for each in spellings) and usage != "hpc"
        known = listing(sorted({ruleset.version for ruleset in of_usage}), most=99)
        lack = f"mlperf-logging {release()} has no {usage + ' ' if usage else ''}ruleset {version}"
        raise CheckError(f"{lack}{_NEWER}" if is_later else f"{lack}; it has {known}")
    return found


def rounds_with(benchmark: str) -> list[Round]:
    """Return the installed rounds that have the benchmark."""
    return [ruleset for ruleset in installed() if benchmark in ruleset.benchmarks]


def lacks_benchmark(benchmark: str) -> str | None:
    """Return words that say so, if a benchmark is MLPerf's but newer than the installed mlperf-logging."""
    is_lacking = benchmark in benchmarks.KNOWN and not rounds_with(benchmark)
    return f"mlperf-logging {release()} has no round with {benchmark}{_NEWER}" if is_lacking else None


def having(benchmark: str, version: str | None, usage: str | None) -> list[Round]:
    """Return the rounds that have the benchmark and that the user's options leave. Raise CheckError if none does."""
    anywhere, allowed = rounds_with(benchmark), matching(version, usage)
    if not anywhere:
        meant = nearest(benchmark, {name for each in installed() for name in each.benchmarks})
        hint = f"the nearest is {meant}" if meant else "mlptools rules lists those that it has"
        raise CheckError(
            lacks_benchmark(benchmark) or f"mlperf-logging {release()} has no benchmark {benchmark}; {hint}"
        )
    if found := [each for each in anywhere if each in allowed]:
        return found
    raise CheckError(
        f"{benchmark} is only in {anywhere[0].usage} {listing([each.version for each in anywhere], most=20)}"
    )


def missing_round(ruleset: Round, time_ms: float | None) -> str | None:
    """Return the version of the round that was open at a time, if that is later than all that are installed."""
    if time_ms is None or ruleset.usage != "training":
        return None
    newest, day = matching(None, "training")[-1], _day(time_ms)
    if newest.last_day is None or day <= newest.last_day:
        return None
    return next(version for version, facts in KNOWN["training"].items() if day <= facts.get("last_day", day))


def is_legacy_version(version: str | None) -> bool:
    """Return whether a round with this version has round 0.6's record format."""
    return any(each.is_legacy for each in installed() if each.version == version)


def choose(
    version: str | None, usage: str | None, benchmarks: Collection[str], time_ms: float | None, legacy: bool
) -> Choice:
    """Return the first round that has the benchmarks and had not closed by `time_ms`. No rule is run to find it."""
    return _choose(version, usage, frozenset(benchmarks), None if time_ms is None else _day(time_ms), legacy)


@functools.lru_cache(maxsize=256)
def _choose(
    version: str | None, usage: str | None, benchmarks: frozenset[str], day: str | None, legacy: bool
) -> Choice:
    candidates = matching(version, usage)
    if version is None and usage != "hpc":
        candidates = [ruleset for ruleset in candidates if ruleset.is_legacy == legacy]
    coverage = {ruleset: len(benchmarks.intersection(ruleset.benchmarks)) for ruleset in candidates}
    having = [ruleset for ruleset in candidates if coverage[ruleset]]
    candidates = having or [ruleset for ruleset in candidates if ruleset.usage == candidates[0].usage]
    if version is not None:
        return Choice(candidates[0], "as asked")
    if candidates[0].is_legacy:
        return Choice(candidates[0], "the only round with this record format")
    known = sorted(name for name in benchmarks if any(name in ruleset.benchmarks for ruleset in having))
    return _by_date({ruleset: coverage[ruleset] for ruleset in candidates}, known, day)


def _by_date(coverage: dict[Round, int], known: list[str], day: str | None) -> Choice:
    """Choose among rounds, each given with the number that it has of the `known` benchmarks."""
    which = f" with {listing(known) if len(known) < 4 else 'these benchmarks'}" if known else ""
    still_open = [ruleset for ruleset in coverage if day and day <= (ruleset.last_day or day)]
    if still_open:
        reason = f"the first round{which} still open on {day}"
        return Choice(max(still_open, key=coverage.__getitem__), reason)
    when = "the log has no date" if day is None else f"none was open on {day}"
    return Choice(max(reversed(coverage), key=coverage.__getitem__), f"the last round{which}; {when}")


def _day(time_ms: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(time_ms / 1000))
