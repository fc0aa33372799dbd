"""All that `mlptools rules BENCHMARK` tells: what to log, when to evaluate, and what the references need."""

import itertools
import math
from typing import Any

from msgspec import Struct

from mlptools.check.official.requirements import Requirement, requirements
from mlptools.check.plan.batch_sizes import legal_among, reference_sizes, require_legal
from mlptools.check.plan.evaluations import Evaluations, evaluations_at
from mlptools.check.plan.solver import Subject, solve
from mlptools.errors import MlptoolsError
from mlptools.records.keys import PROGRESS_UNITS
from mlptools.spec import upstream
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.chances import odds_at
from mlptools.spec.convergence import progress_field, reference_runs
from mlptools.spec.references import Limit, limit_for

_POINTS_WITHOUT_REFERENCE = 10


class BatchSize(Struct):
    """A legal batch size, with its RCP, the steps to the RCP's mean, and the progress at its first evaluation."""

    batch_size: int
    rcp: Limit | None
    steps: int | None
    first_evaluation: float | None


class Reference(Struct):
    """The hyperparameters of the reference's runs at one batch size."""

    batch_size: float
    hyperparameters: dict[str, Any]


class Overview(Struct, kw_only=True):
    """One benchmark's rules in one round and division. Evaluations and RCPs are counted in `unit`."""

    benchmark: str
    usage: str
    ruleset: str
    division: str
    batch_size: int | None
    settings: dict[str, Any]
    to_choose: dict[str, str]
    keys: list[Requirement]
    target: str | None
    runs: int | None
    unit: str
    schedule: str | None
    evaluates_offline: bool
    official: bool
    own_rcps: str | None  # the file of references that stand in for the round's
    evaluations: list[float] = []  # to just past the slowest of the reference's runs
    evaluation_interval: float | None = None
    rcp: Limit | None = None
    rcp_fail_chance: float | None = None  # of runs that converge just like the reference's
    steps: int | None = None
    references: list[Reference] = []
    largest_reference: int | None = None
    accelerators: int | None = None
    batch_sizes: list[BatchSize] = []
    has_every_batch_size: bool = True


def overview(subject: Subject, batch_size: int | None) -> Overview:
    """Return a benchmark's rules, with values in place of the formulas that the batch size settles."""
    ruleset, benchmark = subject.ruleset, subject.benchmark
    solution = solve(subject, {"global_batch_size": batch_size} if batch_size else {})
    wanted = requirements(ruleset, benchmark, subject.division, solution.values, solution.states)
    sizes, known = reference_sizes(subject), benchmark_named(benchmark)
    found = Overview(
        benchmark=benchmark,
        usage=ruleset.usage,
        ruleset=ruleset.version,
        division=subject.division,
        batch_size=batch_size,
        settings=solution.values,
        to_choose={each.key: each.in_words for each in wanted.keys if each.key in solution.open_keys},
        keys=wanted.keys,
        target=wanted.target,
        runs=upstream.required_runs(ruleset.usage, benchmark),
        unit=_unit(subject),
        schedule=wanted.schedule,
        evaluates_offline=known.evaluates_offline,
        official=not subject.rcps.own_path,
        own_rcps=subject.rcps.own_path,
        largest_reference=sizes[-1] if sizes and subject.division == "closed" else None,
    )
    if batch_size:
        require_legal(subject, batch_size)
        _add_what_follows_from(batch_size, subject, found)
    return found


def overview_for(subject: Subject, accelerators: int, most: int | None) -> Overview:
    """Return a benchmark's rules, with the legal batch sizes that divide among the accelerators and have an RCP.

    Of more than `most`, it keeps those that have a reference of their own or give each accelerator a power of two.
    """
    found = overview(subject, None)
    if not found.largest_reference:
        raise MlptoolsError(f"no references limit {subject.benchmark}'s batch size in this round and division")
    candidates = range(accelerators, found.largest_reference + 1, accelerators)
    sizes = list(itertools.islice(legal_among(subject, candidates), most and most + 1))
    if most and len(sizes) > most:
        kept = {*reference_sizes(subject), *(accelerators << power for power in range(32))}
        sizes = list(legal_among(subject, sorted(each for each in kept if each in candidates)))
        found.has_every_batch_size = False
    found.accelerators, found.batch_sizes = accelerators, [_at(subject, size) for size in sizes]
    return found


def _add_what_follows_from(batch_size: int, subject: Subject, found: Overview) -> None:
    at_size = _at(subject, batch_size)
    found.rcp, found.steps = at_size.rcp, at_size.steps
    if found.rcp and (odds := odds_at(subject.rcps, batch_size)):
        found.rcp_fail_chance = round(1 - odds.chance, 6)
    entries = subject.rcps.entries if found.largest_reference else ()
    below = max((each.batch_size for each in entries if each.batch_size <= batch_size), default=None)
    above = min((each.batch_size for each in entries if each.batch_size >= batch_size), default=None)
    found.references = [
        Reference(each.batch_size, each.hyperparameters) for each in entries if each.batch_size in (below, above)
    ]
    if schedule := _schedule(subject, batch_size):
        runs = reference_runs(subject.rcps, batch_size)
        later = math.ceil(round((runs.slowest - schedule.first) / schedule.interval, 6)) if runs else None
        number = _POINTS_WITHOUT_REFERENCE if later is None else max(later, 0) + 2
        found.evaluations = [round(schedule.first + index * schedule.interval, 6) for index in range(number)]
        found.evaluation_interval = schedule.interval


def _at(subject: Subject, size: int) -> BatchSize:
    has_limits = subject.division == "closed" and reference_sizes(subject)
    limit = limit_for(subject.rcps, size) if has_limits else None
    steps = math.ceil(limit.mean / size) if limit and _unit(subject) == "samples" else None
    schedule = _schedule(subject, size)
    return BatchSize(size, limit, steps, schedule.first if schedule else None)


def _schedule(subject: Subject, size: int) -> Evaluations | None:
    if subject.division != "closed":
        return None
    if per_epoch := benchmark_named(subject.benchmark).evaluations_per_epoch:
        return Evaluations(1 / per_epoch, 1 / per_epoch)
    return evaluations_at(subject.ruleset, subject.benchmark, size)


def _unit(subject: Subject) -> str:
    ruleset, benchmark, entries = subject.ruleset, subject.benchmark, subject.rcps.entries
    usual = entries[0].runs[0] if entries else 0
    return benchmark_named(benchmark).unit_of(usual, PROGRESS_UNITS[progress_field(ruleset, benchmark)])
