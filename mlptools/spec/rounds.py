"""The rulesets of the installed mlperf-logging, and which of them a log belongs to."""

import functools
import json
import os
import re
import time
from collections.abc import Collection
from typing import Any

import mlperf_logging
from mlperf_logging import benchmark_meta
from msgspec import Struct

from mlptools.errors import CheckError
from mlptools.text import listing

PACKAGE_FOLDER: str = os.path.dirname(mlperf_logging.__file__)
RULES_FOLDER = os.path.join(PACKAGE_FOLDER, "compliance_checker")
RCP_FOLDER = os.path.join(PACKAGE_FOLDER, "rcp_checker")
USAGES = ("training", "hpc")

# The last run among each round's published logs; for 6.0, the day its results were published.
_LAST_DAYS = {
    "training_0.6.0": "2019-06-26",
    "training_0.7.0": "2020-07-24",
    "training_1.0.0": "2021-06-22",
    "training_1.1.0": "2021-11-11",
    "training_2.0.0": "2022-06-17",
    "training_2.1.0": "2022-10-27",
    "training_3.0.0": "2023-06-07",
    "training_3.1.0": "2023-10-14",
    "training_4.0.0": "2024-05-25",
    "training_4.1.0": "2024-10-22",
    "training_5.0.0": "2025-05-15",
    "training_5.1.0": "2025-10-19",
    "training_6.0.0": "2026-06-16",
    "hpc_1.0.0": "2021-11-03",
    "hpc_2.0.0": "2022-09-13",
    "hpc_3.0.0": "2023-10-13",
}
_HALF_YEAR_MS = 183 * 86_400_000
_ROUND_6_0_CLOSED_MS = 1_781_654_400_000
_PLAUSIBLE_MS = (1.5e12, 1e13)  # 2017 to 2286; real logs hold zeros and seconds too


class Round(Struct, frozen=True):
    usage: str
    version: str
    round: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.usage} {self.version}"

    @property
    def folder(self) -> str:
        return f"{self.usage}_{self.version}"

    @property
    def is_legacy(self) -> bool:
        return self.round < (0, 7)

    @property
    def benchmarks(self) -> tuple[str, ...]:
        return _benchmarks(self.usage, self.version)

    def trains_since(self, *round: int) -> bool:
        return self.usage == "training" and self.round >= round


@functools.cache
def _benchmarks(usage: str, version: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(benchmark_meta.get_allowed_benchmarks(usage, version)))


class Choice(Struct, frozen=True):
    ruleset: Round
    reason: str


@functools.cache
def installed() -> tuple[Round, ...]:
    """Every ruleset, each usage's oldest first."""
    matches = (re.fullmatch(r"(training|hpc)_((\d+)\.(\d+)\.\d+)", name) for name in os.listdir(RULES_FOLDER))
    found = (Round(match[1], match[2], (int(match[3]), int(match[4]))) for match in matches if match)
    return tuple(sorted(found, key=lambda ruleset: (USAGES.index(ruleset.usage), ruleset.round)))


@functools.cache
def release() -> str:
    """mlperf-logging's version. importlib.metadata takes longer to import than a log takes to check."""
    names = os.listdir(os.path.dirname(PACKAGE_FOLDER))
    versions = [match[1] for name in names if (match := re.fullmatch(r"mlperf_logging-(.+)\.dist-info", name))]
    if len(versions) == 1:
        return versions[0]
    from importlib import metadata

    try:
        return metadata.version("mlperf-logging")
    except metadata.PackageNotFoundError:
        return "unknown"


def matching(version: str | None, usage: str | None) -> list[Round]:
    """The rulesets that the user's options leave. 5.1 and v5.1 mean 5.1.0."""
    if usage not in (None, *USAGES):
        raise CheckError(f"unknown usage {usage!r}: choose training or hpc")
    of_usage = [ruleset for ruleset in installed() if usage in (None, ruleset.usage)]
    if version is None:
        return of_usage
    number = str(version).removeprefix("v")
    found = [ruleset for ruleset in of_usage if ruleset.version in (number, f"{number}.0")]
    if not found:
        known = listing(sorted({ruleset.version for ruleset in of_usage}), most=99)
        raise CheckError(
            f"mlperf-logging {release()} has no {usage + ' ' if usage else ''}ruleset {version}; it has {known}"
        )
    return found


def rounds_with(benchmark: str) -> list[Round]:
    return [ruleset for ruleset in installed() if benchmark in ruleset.benchmarks]


@functools.cache
def rcp_entries(ruleset: Round, benchmark: str) -> tuple[dict[str, Any], ...]:
    """The reference convergence points as they are stored; empty where the round has none for the benchmark."""
    folder, name = os.path.join(RCP_FOLDER, ruleset.folder), f"rcps_{benchmark}.json"
    if not os.path.isdir(folder) or name not in os.listdir(folder):
        return ()
    with open(os.path.join(folder, name), encoding="utf-8") as file:
        return tuple(json.load(file).values())


def is_plausible(time_ms: float) -> bool:
    return _PLAUSIBLE_MS[0] < time_ms < _PLAUSIBLE_MS[1]


def choose(
    version: str | None, usage: str | None, benchmarks: Collection[str], time_ms: float | None, legacy: bool
) -> Choice:
    """The first round that has the benchmarks and had not closed by `time_ms`. No rule is run to find it."""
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
    which = f" with {listing(known) if len(known) < 4 else 'these benchmarks'}" if known else ""
    still_open = [ruleset for ruleset in candidates if day and day <= _last_day(ruleset)]
    if still_open:
        reason = f"the first round{which} still open on {day}"
        return Choice(max(still_open, key=coverage.__getitem__), reason)
    when = "the log has no date" if day is None else f"none was open on {day}"
    return Choice(max(reversed(candidates), key=coverage.__getitem__), f"the last round{which}; {when}")


def _last_day(ruleset: Round) -> str:
    if ruleset.folder in _LAST_DAYS:
        return _LAST_DAYS[ruleset.folder]
    # Rounds newer than the table follow at half a year each, and the newest is always open.
    undated = [other for other in installed() if other.usage == ruleset.usage and other.folder not in _LAST_DAYS]
    closing_ms = _ROUND_6_0_CLOSED_MS + (undated.index(ruleset) + 1) * _HALF_YEAR_MS
    return "9999" if ruleset == undated[-1] else _day(closing_ms)


def _day(time_ms: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(time_ms / 1000))
