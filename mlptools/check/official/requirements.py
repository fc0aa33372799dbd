"""What a benchmark must log, in plain words, before there is any log."""

import ast
from collections.abc import Iterator

from msgspec import Struct

from mlptools.check.official.engine import Engine, Outcome
from mlptools.check.official.rule_phrases import Reading, first_field, parse, state_read, writers
from mlptools.check.official.rulefile import KeyRule, RuleFile, Snippet
from mlptools.check.official.rulepass import RulePass
from mlptools.check.official.target import find_target
from mlptools.errors import CheckError
from mlptools.records.record import Record
from mlptools.spec import rounds
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.rounds import Round
from mlptools.text import listing, times


class Requirement(Struct):
    """What the rules ask of one key, in words."""

    key: str
    how_often: str
    constraints: list[str]


class Requirements(Struct):
    """All that one benchmark must log in one round and division."""

    ruleset: Round
    benchmark: str
    division: str
    keys: list[Requirement]
    target: str | None
    schedule: str | None


def requirements(benchmark: str, division: str, version: str | None, usage: str | None) -> Requirements:
    """Return what a benchmark must log in the named round, or else in the newest round that has it."""
    having = rounds.rounds_with(benchmark)
    allowed = [ruleset for ruleset in rounds.matching(version, usage) if ruleset in having]
    if not allowed:
        raise CheckError(
            f"{benchmark} is only in {having[0].usage} {listing([each.version for each in having], most=20)}"
        )

    ruleset = allowed[-1]
    names = {"submission_division": division, "submission_benchmark": benchmark}
    outcome = _outcome(ruleset, names)
    if any(failure.kind == "no-file" for failure in outcome.failures):
        raise CheckError(f"{ruleset} has no rules for {benchmark} in the {division} division")

    fixed = benchmark_named(benchmark).fixed_values if division == "closed" else {}
    keys: dict[str, Requirement] = {}  # a later file's rule replaces an earlier one's, as its failures do
    for rule_pass in outcome.passes:
        for rule in rule_pass.file.keys.values():
            wanted = _requirement(rule_pass, rule)
            if wanted.key in names:
                wanted.constraints = [f'"{names[wanted.key]}"']
            if wanted.key in fixed:
                wanted.constraints.append(f"{fixed[wanted.key]} (training rules §9.1)")
            keys.pop(wanted.key, None)
            keys[wanted.key] = wanted
    if "seed" not in keys and ruleset.checks_seeds:
        keys["seed"] = Requirement("seed", "at least once", ["a whole number, different in each run of a result"])
    target, schedule = find_target(outcome.passes), benchmark_named(benchmark).schedule_in(ruleset, division)
    return Requirements(
        ruleset,
        benchmark,
        division,
        [*keys.values(), *_conditional(ruleset, names, outcome)],
        f"{target.key} {target.words}" if target else None,
        str(schedule) if schedule else "as eval_accuracy's constraints say" if _has_schedule(outcome) else None,
    )


def _outcome(ruleset: Round, logged: dict[str, str]) -> Outcome:
    engine = Engine(ruleset)
    engine.feed([Record(key, value, {}, 0) for key, value in logged.items()])
    return engine.finish()


def _has_schedule(outcome: Outcome) -> bool:
    rules = [each.file.keys["eval_accuracy"] for each in outcome.passes if "eval_accuracy" in each.file.keys]
    return any("samples_count" in check.source and state_read(check.source) for rule in rules for check in rule.checks)


def _requirement(rule_pass: RulePass, rule: KeyRule) -> Requirement:
    wanted = constraints(rule_pass.file, rule, rule_pass.state)
    if logged := rule_pass.file.merged_from.get(rule.key):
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
        clauses = [clause for check in rule.checks for clause in Reading(rule.key).clauses(parse(check.source))]
        for value in [choice for clause in clauses for choice in Reading(rule.key).choices(clause)]:
            for rule_pass in _outcome(ruleset, names | {rule.key: value}).passes:
                for other in rule_pass.file.keys.values() if rule_pass.file not in files else ():
                    wanted = _requirement(rule_pass, other)
                    wanted.constraints.append(f'only with {rule.key} "{value}"')
                    yield wanted


def _how_often(rule: KeyRule) -> str:
    if rule.only_once:
        return "once"
    if rule.alternatives:
        return f"this or {listing(rule.alternatives[1:], 'or')}"
    return f"at least {times(rule.fewest)}" if rule.fewest else "optional"


def constraints(file: RuleFile, rule: KeyRule, state: dict[str, object] | None = None) -> list[str]:
    """Return a phrase for each condition that a rule puts on its key's records."""
    constants = {name: value for name, value in (state or {}).items() if not writers(file, name)}
    reading = Reading(rule.key, constants)
    phrases = [phrase for check in rule.checks for phrase in _phrases(file, reading, check)]
    phrases += [f"first record: {phrase}" for check in rule.first_checks for phrase in _phrases(file, reading, check)]
    sources = " ".join(snippet.source for snippet in (*rule.checks, *rule.first_checks))
    for variable in state_read(sources):
        keys = [key for key in writers(file, variable) if key != rule.key]
        if definition := _definition(file, variable):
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
            case ast.Compare(_, [ast.Eq()], _) if reading.label(clause):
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
