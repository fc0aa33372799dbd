"""Failures that come from the order of records: a rule reads state that another key's record sets."""

import ast
from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Finding, Rule
from mlptools.check.official.rule_phrases import Reading, parse, state_read, state_written, writers
from mlptools.check.official.rulepass import Failure, record_names
from mlptools.text import listing

KEY_ORDER = Rule(
    "key-order",
    "error",
    why="The official rules read a log from top to bottom, and some need an earlier key's value.",
    fix="Move the logging call; the values themselves may be right.",
)


def reading_of(failure: Failure) -> Reading:
    """Return a reader of rule expressions that sees the record and the state as they were at the failure."""
    names = record_names(failure.record, True, failure.ms_per_unit) if failure.record else {}
    return Reading(failure.key or "", failure.state, names)


def broken_clause(failure: Failure) -> ast.expr | None:
    """Return the part of a failed check that was false, or None for another kind of failure."""
    if failure.kind != "snippet" or failure.snippet is None or not failure.snippet.is_test:
        return None
    return reading_of(failure).broken_clause(parse(failure.snippet.source))


def depends_on(failure: Failure) -> list[str]:
    """Return the other keys whose records set the state that a failed snippet read."""
    if failure.kind != "snippet" or failure.snippet is None:
        return []
    clause = broken_clause(failure)
    source = ast.unparse(clause) if clause else failure.snippet.source
    variables = [name for name in state_read(source) if name not in state_written(source)]
    others = ([key for key in writers(failure.file, name) if key != failure.key] for name in variables)
    return list(dict.fromkeys(keys[0] for keys in others if len(keys) == 1))


def misordered(failure: Failure) -> tuple[str, str] | None:
    """If the order of two keys failed a snippet, return the key that must come first, then the one that did."""
    if failure.key is None:
        return None
    for key in depends_on(failure):
        if key not in failure.keys_before:
            return key, failure.key
        match broken_clause(failure):
            case ast.UnaryOp(ast.Not(), _):
                return failure.key, key
    return None


def drop_dependent_failures(log: ExaminedLog) -> None:
    """Forget failures that only follow from another key's being missing, wrong or misplaced."""
    failures = log.outcome.failures
    roots = {key for failure in failures if failure.kind == "missing" for key in failure.keys}
    roots |= {
        failure.key
        for failure in failures
        if failure.key and failure.kind in ("snippet", "differing") and (failure.raised or not depends_on(failure))
    }
    log.unexplained.claim(lambda failure: not roots.isdisjoint(depends_on(failure)))


def wrong_order(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a finding for each key that was logged after the keys whose rules need it."""
    by_first_key: dict[str, dict[str, Failure]] = {}
    for failure in log.unexplained.claim(lambda failure: misordered(failure) is not None):
        first, second = misordered(failure) or ("", "")
        by_first_key.setdefault(first, {}).setdefault(second, failure)
    for first, seconds in by_first_key.items():
        failure = min(seconds.values(), key=lambda failure: failure.line or 0)
        earliest = min((record.line for key in seconds for record in log.records.all(key)), default=0)
        late = next((record for record in log.records.all(first) if record.line > earliest), None)
        where = f", but is on line {late.line}" if late and late.line != failure.line else ""
        message = f"{first} must be logged before {listing(list(seconds))}{where}"
        yield KEY_ORDER.found(log.path, message, line=failure.line, key=first)
