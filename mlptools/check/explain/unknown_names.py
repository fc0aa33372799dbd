"""Explain a benchmark or a division that the round does not have."""

from collections.abc import Iterator
from typing import Any

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Finding, Rule
from mlptools.spec import rounds
from mlptools.text import listing, nearest, show

UNKNOWN_BENCHMARK = Rule(
    "unknown-benchmark",
    "error",
    why="The round has no such benchmark, so its hyperparameters and target could not be checked.",
    fix="Correct the name, or choose the round with --ruleset. For a benchmark of your own, pass --rules FILE.",
)
UNKNOWN_DIVISION = Rule(
    "unknown-division",
    "error",
    why="The division selects the rules, and is closed or open, in lower case.",
    fix="Correct it and check again: the division's and the benchmark's rules could not be checked.",
)


def wrong_names(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a finding for a division, and one for a benchmark, that the round has no rules for."""
    for key, explain in (("submission_division", _division), ("submission_benchmark", _benchmark)):
        failures = [each for each in log.unexplained if each.key == key and each.kind in ("snippet", "no-file")]
        if failures and failures[0].record and not (log.is_own_benchmark and explain is _benchmark):
            log.unexplained.claim(failures.__contains__)
            rule, message = explain(log, failures[0].record.value)
            yield rule.found(log.path, message, line=failures[0].line, key=key)


def _division(log: ExaminedLog, value: Any) -> tuple[Rule, str]:
    meant = nearest(value, ("closed", "open")) if isinstance(value, str) else None
    if meant and meant != value:
        return UNKNOWN_DIVISION, f"submission_division is {show(value)}; the division must be spelt {meant}"
    return UNKNOWN_DIVISION, f"unknown division {show(value)}, expected closed or open"


def _benchmark(log: ExaminedLog, value: Any) -> tuple[Rule, str]:
    name = value if isinstance(value, str) else show(value)
    having = rounds.rounds_with(name)
    if log.ruleset in having:
        return (UNKNOWN_BENCHMARK, f"the {log.division} division's rules of {log.ruleset} do not cover {name}")
    if having:
        versions = listing([ruleset.version for ruleset in having], most=20)
        return (
            UNKNOWN_BENCHMARK,
            f"{name} is not a benchmark of {log.ruleset}; it is in {having[0].usage} {versions}",
        )
    if lacking := rounds.lacks_benchmark(name):
        return UNKNOWN_BENCHMARK, lacking
    everywhere = [benchmark for ruleset in rounds.installed() for benchmark in ruleset.benchmarks]
    meant = nearest(name, log.ruleset.benchmarks) or nearest(name, everywhere)
    hint = f"the nearest is {meant}" if meant else f"{log.ruleset} has {listing(log.ruleset.benchmarks, most=20)}"
    return UNKNOWN_BENCHMARK, f"unknown benchmark {show(value)}; {hint}"
