"""Work out a benchmark's settings from its rule files, by solving their equations in order."""

import ast
import functools
import math
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from mlptools.check.official.engine import outcome_of
from mlptools.check.official.rule_phrases import UNKNOWN, Reading, field_of, parse, prerequisites
from mlptools.check.official.rulefile import KeyRule, RuleFile
from mlptools.check.official.rulepass import RulePass
from mlptools.records.keys import JOB_SCRIPT_KEYS, TIMELINE_KEYS
from mlptools.records.record import Record
from mlptools.spec.own_rcps import OwnRcps
from mlptools.spec.quantities import expected_of_any
from mlptools.spec.references import Rcps
from mlptools.spec.rounds import Round
from mlptools.spec.written_values import is_late_checkpoint, written_values
from mlptools.text import is_number, show


class Subject(Struct, frozen=True):
    """One benchmark in one round and division."""

    ruleset: Round
    benchmark: str
    division: str = "closed"
    own_rcps: OwnRcps | None = None

    @property
    def rcps(self) -> Rcps:
        return Rcps(self.ruleset, self.benchmark, self.own_rcps)


class Solution(Struct):
    """The settings that are known, in the rules' order, and those that are not. `problem` is the first broken rule."""

    values: dict[str, Any] = {}
    open_keys: list[str] = []
    states: dict[RuleFile, dict[str, Any]] = {}  # of each file, once it has read the values
    problem: str | None = None


def solve(subject: Subject, given: Mapping[str, Any]) -> Solution:
    """Return the `given` settings that the rules name, with every other that they then fix."""
    solution, optimizer = Solution(), given.get("opt_name")
    for file in _rule_files(subject, optimizer if isinstance(optimizer, str) else None):
        rule_pass = RulePass(file, subject.ruleset.ms_per_unit)
        solution.states[file] = rule_pass.state
        for rule in filter(_is_setting, file.keys.values()):
            is_ready = all(key in solution.values for key in prerequisites(file, rule.key))
            row = written_values(subject.benchmark, subject.division).get(rule.key)
            implied = _implied(rule_pass, rule) if is_ready and row is None else UNKNOWN
            written = row.setting(solution.values) if row else None
            value = given.get(rule.key, solution.values.get(rule.key, implied if written is None else written))
            if value is UNKNOWN and is_ready and rule.is_required:
                value = _demanded(rule, rule_pass.state)
            if value is UNKNOWN:
                solution.open_keys += [rule.key] if rule.is_required and rule.key not in solution.open_keys else []
                continue
            solution.values[rule.key] = value
            if is_ready and (problem := _problem(rule_pass, rule, value, implied)):
                solution.problem = problem
                return solution
    solution.open_keys = [key for key in solution.open_keys if key not in solution.values]
    _apply_written_rules(subject, given, solution)
    return solution


def _apply_written_rules(subject: Subject, given: Mapping[str, Any], solution: Solution) -> None:
    """Add the settings that only the written rules name, and hold every value against those rules."""
    values = solution.values
    for key, row in written_values(subject.benchmark, subject.division).items():
        if key in given or row.is_usual:
            values[key] = given.get(key, row.setting(values))
        if key in values and (expected := row.expectation(values[key], values, subject.ruleset)):
            solution.problem = f"{key} is {show(values[key])}, expected {expected}"
            return
    if is_late_checkpoint(subject.benchmark, step := given.get("init_checkpoint_step")):
        solution.problem = f"init_checkpoint_step is {show(step)}, expected 0: a resumed run does not count"


@functools.cache
def _rule_files(subject: Subject, optimizer: str | None) -> list[RuleFile]:
    """Return the rule files with the benchmark's own first, as its rules are the strictest."""
    logged = {"submission_division": subject.division, "submission_benchmark": subject.benchmark}
    passes = outcome_of(subject.ruleset, logged | ({"opt_name": optimizer} if optimizer else {})).passes
    return [each.file for each in reversed(passes)]


def _is_setting(rule: KeyRule) -> bool:
    return not (rule.target or rule.key in TIMELINE_KEYS or rule.key.startswith(JOB_SCRIPT_KEYS))


def _demanded(rule: KeyRule, state: dict[str, Any]) -> Any:
    """Return the one value that a key's own checks allow, or UNKNOWN."""
    reading = Reading(rule.key, state)
    for clause in reading.clauses_of(rule.checks):
        choices = [] if reading.label(clause) else reading.choices(clause)
        if len(choices) == 1 and choices[0] is not None:
            return reading.passing(clause, choices[0]) or choices[0]
    return UNKNOWN


def _implied(rule_pass: RulePass, rule: KeyRule) -> Any:
    """Return the value that a key must have although its own checks let any through, or UNKNOWN."""
    reading = Reading(rule.key, rule_pass.state)
    if formula := _stored_formula(rule_pass.file, rule.key):
        return reading.evaluate(formula)
    for equation in _later_equations(rule_pass.file, rule.key):
        for value in reading.choices(equation):
            return int(value) if is_number(value) and value % 1 == 0 else value
    return UNKNOWN


@functools.cache
def _stored_formula(file: RuleFile, key: str) -> ast.expr | None:
    """Return the formula that a rule keeps under its key's name in place of the logged value, for later rules."""
    for node in (node for step in file.keys[key].steps for node in ast.parse(step.source).body):
        match node:
            case ast.Assign([ast.Subscript(ast.Name("s"), ast.Constant(name))], formula) if name == key:
                return None if any(field_of(part) is not None for part in ast.walk(formula)) else formula
    return None


@functools.cache
def _later_equations(file: RuleFile, key: str) -> list[ast.expr]:
    """Return the checks of later keys with constant values that read this key, rewritten as checks of it."""
    equations = []
    for later in file.keys.values():
        if key in prerequisites(file, later.key) and is_number(constant := _demanded(later, {})):
            texts = (check.source.replace("v['value']", repr(constant)) for check in later.checks)
            equations += [parse(text.replace(f"s['{key}']", "v['value']")) for text in texts if f"s['{key}']" in text]
    return equations


def _problem(rule_pass: RulePass, rule: KeyRule, value: Any, implied: Any) -> str | None:
    """Give a value to its rule, and return in words why it is not allowed, if it is not."""
    if expected := expected_of_any(rule.key, value):
        return f"{rule.key} is {show(value)}, expected {expected}"
    if implied is not UNKNOWN and not (is_number(value) and math.isclose(value, implied, rel_tol=1e-4)):
        return f"{rule.key} is {show(value)}, expected {show(implied)}"
    rule_pass.feed([Record(rule.key, value, {}, 0)])
    for failure in rule_pass.failures_so_far():
        assert failure.snippet
        if not failure.snippet.is_test:
            return f"{rule.key} is {show(value)}, which the rules cannot compute with"
        reading = Reading(rule.key, failure.state, {"v": {"value": value, "metadata": {}}})
        clause = reading.broken_clause(parse(failure.snippet.source))
        if reading.choices(clause) == [value]:
            return f"no float is exactly such that {reading.formula(clause)}"
        return f"{rule.key} is {show(value)}, expected {reading.expectation(clause)}"
    return None
