"""When a run must evaluate: as its rule file demands, else as the written rules do."""

import ast
import math

from msgspec import Struct

from mlptools.check.official.engine import outcome_of
from mlptools.check.official.rule_phrases import Reading, comparison, field_of
from mlptools.check.official.rulefile import KeyRule
from mlptools.check.official.rulepass import RulePass
from mlptools.records.record import Record
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.rounds import Round
from mlptools.text import is_size

_SAMPLES = ("metadata", "samples_count")


class Evaluations(Struct, frozen=True):
    """The progress at which the first evaluation is due, and that between two. The first may be free to come later."""

    first: float
    interval: float
    has_fixed_start: bool = True

    def following(self, progress: float) -> float:
        """Return the first point of the schedule that lies beyond `progress`."""
        return self.first + max(0, math.floor((progress - self.first) / self.interval) + 1) * self.interval


def evaluations_at(
    ruleset: Round, benchmark: str, batch_size: int, train_samples: int | None = None, own_file: str | None = None
) -> Evaluations | None:
    """Return the closed division's schedule in samples, or None if none is known.

    A benchmark that counts in epochs has one only with `train_samples`.
    """
    known = benchmark_named(benchmark)
    if known.evaluations_per_epoch and train_samples:
        batches = max(1, train_samples // (known.evaluations_per_epoch * batch_size))
        samples = train_samples if known.evaluations_per_epoch == 1 else batches * batch_size
        return Evaluations(samples, samples)
    logged = {"submission_division": "closed", "submission_benchmark": benchmark, "global_batch_size": batch_size}
    first, interval = _in_rule_file(outcome_of(ruleset, logged, own_file).passes)
    if written := known.schedule_in(ruleset, "closed"):
        is_fixed = bool(first) or written.has_fixed_start
        return Evaluations(first or written.first(batch_size), interval or written.interval(batch_size), is_fixed)
    return Evaluations(first or interval, interval, bool(first)) if interval else None


def _in_rule_file(passes: list[RulePass]) -> tuple[int | None, int | None]:
    """Return the first evaluation's samples and the interval, as far as the rule for the accuracy holds them."""
    for rule_pass in reversed(passes):
        if rule := next((each for each in rule_pass.file.keys.values() if each.target), None):
            first, interval = _demands(rule, rule_pass)
            if first and not interval:  # a rule that moves its demand on with each evaluation
                rule_pass.feed([Record(rule.key, 0, {"samples_count": first}, 0)])
                interval = (_demands(rule, rule_pass)[0] or first) - first
            return first, interval
    return None, None


def _demands(rule: KeyRule, rule_pass: RulePass) -> tuple[int | None, int | None]:
    """Return the count that the next evaluation must have, and the number of which every count is a multiple."""
    reading, count, divisor = Reading(rule.key, rule_pass.state), None, None
    for clause in reading.clauses_of([*rule.checks, *rule.first_checks]):
        match comparison(clause):
            case (subject, ast.Eq, other) if field_of(subject) == _SAMPLES:
                count = reading.evaluate(other)
            case (ast.BinOp(subject, ast.Mod(), step), ast.Eq, ast.Constant(0)) if field_of(subject) == _SAMPLES:
                divisor = reading.evaluate(step)
    return (count if is_size(count) else None), (divisor if is_size(divisor) else None)
