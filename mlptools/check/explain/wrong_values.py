"""Explain a failed snippet: what was found, and what the rule expected."""

import ast
import math
import struct
from collections import Counter
from collections.abc import Iterator
from typing import Any

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.explain.key_order import KEY_ORDER, broken_clause, depends_on, reading_of
from mlptools.check.findings import Finding, Rule
from mlptools.check.official.rule_phrases import UNKNOWN, Reading, field_of, first_field, state_read
from mlptools.check.official.rulepass import Failure
from mlptools.records.keys import CLOCK_KEYS
from mlptools.text import clip, duration, is_number, likewise, listing, nearest, show

WRONG_VALUE = Rule(
    "wrong-value",
    "error",
    why="A logged value is not one that the round's rules allow.",
    fix="Change the setting and run again.",
)
ROUNDED_VALUE = Rule(
    "rounded-value",
    "error",
    why="The official rules compare floats exactly, so a value read back from a tensor, or printed with few "
    "digits, fails.",
    fix="Log the Python float from your configuration.",
)
MISSING_FIELD = Rule(
    "missing-field",
    "error",
    why="A record lacks a field that the rules read, most often samples_count or epoch_num in its metadata.",
    fix="Add the field to every such record.",
)
SLOW_INIT = Rule(
    "slow-init",
    "error",
    why="The time from the first init_start to init_stop is limited.",
    fix="Shorten initialisation, and check that no earlier attempt left an init_start in the file.",
)


def unusable_inputs(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a finding for each value that passes its own rule, but that other keys' formulas cannot use."""
    for key in dict.fromkeys(key for each in log.outcome.failures if each.raised for key in depends_on(each)):
        record = log.records.first(key)
        if record is None or key in CLOCK_KEYS or (is_number(record.value) and 0 < record.value < math.inf):
            continue
        if record.value == 0 and not any(isinstance(each.raised, ZeroDivisionError) for each in log.unexplained):
            continue
        users = log.unexplained.claim(lambda failure: key in depends_on(failure) and key in failure.keys_before)  # noqa: B023
        if users:
            expected = "not a number" if not is_number(record.value) else f"which {users[0].key}'s rule cannot use"
            message, help = f"{key} is {show(record.value)}, {expected}", _number_help(record.value)
            yield WRONG_VALUE.found(log.path, message, line=record.line, key=key, help=help)


def _number_help(found: Any) -> str | None:
    if isinstance(found, str):
        return "It is logged as text; log the number itself."
    return None if is_number(found) else "Log a number."


def failed_snippets(log: ExaminedLog) -> Iterator[Finding]:
    """Claim all remaining failures, and yield one finding for each record that was the first to break a rule."""
    explained: set[tuple[str | None, int | None]] = set()
    for failure in log.unexplained.claim(lambda failure: True):
        if failure.record is None or (failure.key, failure.line) not in explained:
            explained.add((failure.key, failure.line))
            yield explain(log, failure)


def explain(log: ExaminedLog, failure: Failure) -> Finding:
    """Return the finding for one failure, with what was found and what was expected."""
    rule, message, help = _diagnosis(log, failure)
    if failure.kind == "snippet":
        message += likewise(failure.count - 1, "later record")
    if failure.key and failure.logged_key:
        message = message.replace(failure.key, failure.logged_key, 1)
    return rule.found(log.path, message, line=failure.line, key=failure.logged_key, help=help)


def _diagnosis(log: ExaminedLog, failure: Failure) -> tuple[Rule, str, str | None]:
    record, key, clause = failure.record, failure.key, broken_clause(failure)
    reading = reading_of(failure)
    if record is None:
        return WRONG_VALUE, _whole_log(failure, clause, reading), None
    if failure.kind == "no-file":
        return WRONG_VALUE, f"{key} is {show(record.value)}, for which {log.ruleset} has no rules", None
    if clause is None:
        return _from_exception(failure)
    if wanted := reading.wanted_fields(clause):
        return MISSING_FIELD, f"{key} has no {listing(wanted[0], 'or')} in its {wanted[1]}", None
    field = first_field(clause)
    if field is None:
        return _about_state(log, failure, clause, reading)

    found, path = reading.evaluate(field), field_of(field) or ()
    if found is UNKNOWN:
        return MISSING_FIELD, f"{key} has no {path[-1]} in its {path[0]}", None
    label = reading.label(clause)
    subject = f"{key}'s {label}" if label else f"{key}"
    if failure.raised and not is_number(found) and not isinstance(found, list):
        return (WRONG_VALUE, f"{subject} is {show(found)}, not a number", _number_help(found))
    message = f"{subject} is {show(found)}, expected {reading.expectation(clause)}"
    for choice in reading.choices(clause):
        if how := _rounding(found, choice):
            exact = reading.passing(clause, choice)
            help = None if exact is None else f"Log exactly {show(exact)}, as a Python float."
            return ROUNDED_VALUE, f"{message}: it is {show(choice)} {how}", help
    return WRONG_VALUE, message, _hint(failure, clause, reading, found)


def _hint(failure: Failure, clause: ast.expr, reading: Reading, found: Any) -> str | None:
    choices = reading.choices(clause)
    if isinstance(found, str):
        if any(not isinstance(choice, str) for choice in choices):
            return _number_help(found)
        if meant := nearest(found, choices):
            return f"Did you mean {show(meant)}?"
    variables = [name for name in state_read(ast.unparse(clause)) if name in failure.state]
    if not variables:
        return None
    values = listing([f"{name} = {show(failure.state[name])}" for name in variables])
    solution = reading.solution(clause)
    rule = f"That is {reading.formula(solution)}" if solution else f"The rule is {reading.formula(clause)}"
    return f"{rule}, with {values}."


def _rounding(found: Any, expected: Any) -> str | None:
    """Return how `expected` was rounded to give `found`, in words, or None if rounding does not explain it."""
    if not (is_number(found) and is_number(expected) and isinstance(found, float)) or not abs(expected) < 1e30:
        return None
    single = struct.pack("f", expected)
    bits = int.from_bytes(single, "little")
    narrow = {
        "float32": struct.unpack("f", single)[0],
        "bfloat16": struct.unpack("f", ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).to_bytes(4, "little"))[0],
        "float16": struct.unpack("e", struct.pack("e", expected))[0] if abs(expected) < 65504 else None,
    }
    if name := next((name for name, value in narrow.items() if value == found and found), None):
        return f"rounded to {name}"
    if not float(expected).is_integer() and any(float(f"{expected:.{digits}g}") == found for digits in range(3, 16)):
        return "rounded to fewer digits"
    return "but for a rounding error" if math.isclose(found, expected, rel_tol=1e-7) else None


def _about_state(
    log: ExaminedLog, failure: Failure, clause: ast.expr, reading: Reading
) -> tuple[Rule, str, str | None]:
    match clause:
        case ast.Compare(ast.BinOp() as elapsed, [ast.Lt()], [limit]) if "first_init_start" in ast.unparse(elapsed):
            spans = [reading.evaluate(elapsed), reading.evaluate(limit)]
            if all(map(is_number, spans)):
                took, most = (duration(span * log.ruleset.ms_per_unit) for span in spans)
                return (SLOW_INIT, f"{failure.key} is {took} after the first init_start, the limit is {most}", None)
    return KEY_ORDER, f"{failure.key} is out of place: the rule needs {reading.formula(clause)}", None


def _from_exception(failure: Failure) -> tuple[Rule, str, str | None]:
    assert failure.record and failure.snippet
    key, value, error = failure.key, failure.record.value, failure.raised
    if isinstance(error, KeyError):
        return MISSING_FIELD, f"{key} has no {clip(str(error.args[0]))} in its metadata", None
    if "v['value']" not in failure.snippet.source or failure.crashes:
        return (MISSING_FIELD, f"the rules cannot use the metadata of {key}, {show(failure.record.metadata)}", None)
    return (WRONG_VALUE, f"{key} is {show(value)}, which the rules cannot compute with ({clip(str(error))})", None)


def _whole_log(failure: Failure, clause: ast.expr | None, reading: Reading) -> str:
    match clause:
        case ast.Compare(ast.Call(ast.Name("sorted"), [logged]), [ast.Eq()], [wanted]):
            found, expected = reading.evaluate(logged), reading.evaluate(wanted)
            if isinstance(found, list) and isinstance(expected, list):
                have, want = Counter(map(show, found)), Counter(map(show, expected))
                parts = [(want - have, "lack"), (have - want, "should not have")]
                wrong = [f"{verb} {listing(list(names), most=3)}" for names, verb in parts if names]
                return f"the {reading.formula(logged).replace('_', ' ')} {', and '.join(wrong)}"
    if clause is None:
        reason = clip(str(failure.raised or "it asks for a missing file"))
        return f"{failure.file.name} cannot be applied to this log: {reason}"
    values = [f"{name} = {show(failure.state.get(name))}" for name in state_read(ast.unparse(clause))]
    return f"at the end of the log, {failure.file.name} needs {reading.formula(clause)}, but {listing(values)}"
