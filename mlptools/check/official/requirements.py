"""What a benchmark must log, in plain words, before there is any log."""

import ast
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from msgspec import Struct

from mlptools.check.official.engine import Outcome, outcome_of
from mlptools.check.official.rule_phrases import Reading, first_field, parse, state_read, writers
from mlptools.check.official.rulefile import KeyRule, RuleFile, Snippet
from mlptools.check.official.target import find_target
from mlptools.errors import CheckError
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.rounds import Round
from mlptools.spec.written_values import written_values
from mlptools.text import listing, show, times


class Requirement(Struct):
    """What the rules ask of one key, in words."""

    key: str
    how_often: str
    constraints: list[str]

    @property
    def in_words(self) -> str:
        return "; ".join(self.constraints) or "any value"


class Requirements(Struct):
    """All that one benchmark must log in one round and division."""

    keys: list[Requirement]
    target: str | None
    schedule: str | None


def requirements(
    ruleset: Round, benchmark: str, division: str, values: Mapping[str, Any], states: Mapping[RuleFile, dict[str, Any]]
) -> Requirements:
    """Return what a benchmark must log, given the `values` that are known and the files' `states` after them."""
    names = {"submission_division": division, "submission_benchmark": benchmark}
    outcome = outcome_of(ruleset, names)
    if any(failure.kind == "no-file" for failure in outcome.failures):
        raise CheckError(f"{ruleset} has no rules for {benchmark} in the {division} division")

    known = benchmark_named(benchmark)
    fixed = written_values(benchmark, division)
    keys: dict[str, Requirement] = {}  # a later file's rule replaces an earlier one's, as its failures do
    for rule_pass in outcome.passes:
        for rule in rule_pass.file.keys.values():
            wanted = _requirement(rule_pass.file, rule, states.get(rule_pass.file, rule_pass.state), values)
            if wanted.key in names:
                wanted.constraints = [show(names[wanted.key])]
            elif wanted.key in values and wanted.key not in fixed:
                wanted.constraints = [
                    show(values[wanted.key]),
                    *(each for each in wanted.constraints if each.startswith("after ")),
                ]
            keys.pop(wanted.key, None)
            keys[wanted.key] = wanted
    for key, row in fixed.items():
        keys.setdefault(key, Requirement(key, "optional", [])).constraints.append(f"{row} (by the written rules)")
    if "seed" not in keys and ruleset.checks_seeds:
        keys["seed"] = Requirement("seed", "at least once", ["a whole number, different in each run of a result"])
    target, schedule = find_target(outcome.passes), known.schedule_in(ruleset, division)
    in_rules = "as eval_accuracy's constraints say" if _has_schedule(outcome) else None
    per_epoch = division == "closed" and known.evaluations_per_epoch
    return Requirements(
        [*keys.values(), *_conditional(ruleset, names, outcome)],
        f"{target.key} {target.words}" if target else None,
        f"{times(per_epoch)} an epoch"
        if per_epoch
        else ", ".join(map(str, filter(None, (schedule, in_rules)))) or None,
    )


def _has_schedule(outcome: Outcome) -> bool:
    rules = [each.file.keys["eval_accuracy"] for each in outcome.passes if "eval_accuracy" in each.file.keys]
    sources = [check.source for rule in rules for check in (*rule.checks, *rule.first_checks)]
    return any("samples_count" in source and state_read(source) for source in sources)


def _requirement(file: RuleFile, rule: KeyRule, state: dict[str, Any], known: Collection[str] = ()) -> Requirement:
    wanted = constraints(file, rule, state, known)
    if logged := file.merged_from.get(rule.key):
        fields = [phrase.removesuffix(" in its value") for phrase in wanted]
        metrics = listing([field for field in fields if field.isupper()])
        metadata = listing(["metric", *(field for field in fields if not field.isupper())])
        return Requirement(logged, f"{_how_often(rule)} each", [f"{metrics} apart, with {metadata} in its metadata"])
    return Requirement(rule.key, _how_often(rule), wanted)


def _conditional(ruleset: Round, names: dict[str, str], usual: Outcome) -> Iterator[Requirement]:
    """Yield the requirements that apply only with a certain logged value, such as the optimiser's name."""
    files = [rule_pass.file for rule_pass in usual.passes]
    selectors = [file.keys[key] for file in files for key in file.queueing_keys if key not in names]
    for rule in selectors:
        clauses = Reading(rule.key).clauses_of(rule.checks)
        for value in [choice for clause in clauses for choice in Reading(rule.key).choices(clause)]:
            for rule_pass in outcome_of(ruleset, names | {rule.key: value}).passes:
                for other in rule_pass.file.keys.values() if rule_pass.file not in files else ():
                    wanted = _requirement(rule_pass.file, other, rule_pass.state)
                    wanted.constraints.append(f'only with {rule.key} "{value}"')
                    yield wanted


def _how_often(rule: KeyRule) -> str:
    if rule.only_once:
        return "once"
    if rule.alternatives:
        return f"this or {listing(rule.alternatives[1:], 'or')}"
    return f"at least {times(rule.fewest)}" if rule.fewest else "optional"


def constraints(
    file: RuleFile, rule: KeyRule, state: dict[str, Any] | None = None, known: Collection[str] = ()
) -> list[str]:
    """Return a phrase for each condition on a key's records. `state` has read the values of the `known` keys."""
    state = state or {}
    constants = {name: value for name, value in state.items() if all(key in known for key in writers(file, name))}
    reading = Reading(rule.key, constants)
    phrases = [phrase for check in rule.checks for phrase in _phrases(file, reading, check)]
    phrases += [f"first record: {phrase}" for check in rule.first_checks for phrase in _phrases(file, reading, check)]
    sources = " ".join(snippet.source for snippet in (*rule.checks, *rule.first_checks))
    for variable in state_read(sources):
        keys = [key for key in writers(file, variable) if key != rule.key]
        if variable not in constants and (definition := _definition(file, variable)):
            if variable in state and keys and keys[0] in known:
                definition = f"{show(state[variable])} at first"
            phrases.append(f"{variable} = {definition}")
        if len(keys) == 1 and f"before {keys[0]}" not in phrases:
            phrases.append(f"after {keys[0]}")
    return list(dict.fromkeys(phrases))


def _phrases(file: RuleFile, reading: Reading, check: Snippet) -> list[str]:
    phrases = []
    for clause in reading.clauses(parse(check.source)):
        keys = [key for variable in state_read(ast.unparse(clause)) for key in writers(file, variable)]
        match clause:
            case ast.Compare(ast.Constant("value"), [ast.In()], [ast.Name("v")]):
                pass  # true of every record
            case ast.UnaryOp(ast.Not(), _) if len(keys) == 1:
                phrases.append(f"before {keys[0]}")
            case ast.Compare(_, [ast.Lt()], [limit]) if "first_init_start" in ast.unparse(clause):
                by_division = "compile_time_mins" in ast.unparse(limit)
                phrases.append(f"within {'30 min (open: 4 h)' if by_division else '20 min'} of the first init_start")
            case ast.Compare(_, [ast.Eq()], _) if reading.label(clause) and reading.solution(clause):
                phrases.append(f"{reading.label(clause)} equal to {reading.expectation(clause)}")
            case _ if first_field(clause) or len(keys) != 1:
                phrases.append(f"{reading.label(clause)} {reading.expectation(clause)}".strip())
    return phrases


def _definition(file: RuleFile, variable: str) -> str | None:
    """Return the formula behind a state variable, or None if it is just a logged value or a flag."""
    for key in writers(file, variable)[:1]:
        for step in file.keys[key].steps:
            for node in ast.walk(ast.parse(step.source)):
                match node:
                    case ast.Assign([ast.Subscript(_, ast.Constant(name))], ast.BinOp() | ast.Call() as formula):
                        if name == variable and "ll.timestamp" not in ast.unparse(formula):
                            return Reading(key).formula(formula)
                    case ast.Assign([ast.Subscript(_, ast.Constant(name))], ast.Subscript(_, ast.Constant(other))):
                        if name == variable and name != other and (start := _definition(file, str(other))):
                            return f"{start} at first"
    return None
