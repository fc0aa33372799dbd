"""Put a rule's Python into plain words, with its formulas worked out where the state is known."""

import ast
import functools
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from mlptools.check.official.rulefile import RuleFile, Snippet
from mlptools.check.official.rulepass import helpers
from mlptools.text import is_number, listing, show

UNKNOWN: Any = object()

RELATIONS: dict[type, str] = {
    ast.Eq: "{}",
    ast.NotEq: "anything but {}",
    ast.Lt: "less than {}",
    ast.LtE: "{} or less",
    ast.Gt: "more than {}",
    ast.GtE: "{} or more",
}
_MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}


@functools.cache
def parse(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


def field_of(node: ast.AST) -> tuple[Any, ...] | None:
    """Return the path of a field of the record `v`, or None for any other expression.

    `v['metadata']['epoch_num']` gives ("metadata", "epoch_num").
    """
    match node:
        case ast.Name("v"):
            return ()
        case ast.Subscript(inner, ast.Constant(name)) if (path := field_of(inner)) is not None:
            return (*path, name)
        case ast.Call(ast.Name("int"), [inner]):
            return field_of(inner)
    return None


def first_field(node: ast.AST) -> ast.expr | None:
    """Return the first part of an expression that reads a field of the record."""
    if isinstance(node, ast.expr) and field_of(node):
        return node.args[0] if isinstance(node, ast.Call) else node
    return next(filter(None, map(first_field, ast.iter_child_nodes(node))), None)


def state_read(source: str) -> list[str]:
    """Return the names of the variables of the rule file's state, `s`, that a snippet mentions."""
    return list(dict.fromkeys(re.findall(r"""\bs(?:\[|\.get\()['"](\w+)['"]""", source)))


def state_written(source: str) -> list[str]:
    """Return the names of the state variables that a snippet changes."""
    return re.findall(r"""\bs\[['"](\w+)['"]\]\s*(?:[-+*]?=(?!=)|\.append)""", source)


def writers(file: RuleFile, variable: str) -> list[str]:
    """Return the keys whose records set a state variable."""
    return [
        key for key, rule in file.keys.items() if any(variable in state_written(step.source) for step in rule.steps)
    ]


@functools.cache
def prerequisites(file: RuleFile, key: str) -> list[str]:
    """Return the keys that must be logged before this one, since its rule reads what theirs keep."""
    rule, earlier = file.keys[key], list(file.keys)[: list(file.keys).index(key)]
    variables = state_read(" ".join(snippet.source for snippet in (*rule.steps, *rule.first_checks)))
    return list(dict.fromkeys(other for name in variables for other in writers(file, name) if other in earlier))


def comparison(node: ast.expr) -> tuple[ast.expr, type, ast.expr] | None:
    """Split a single comparison into the side with the record's field, the relation and the other side."""
    match node:
        case ast.Compare(left, [relation], [right]) if type(relation) in RELATIONS:
            if first_field(left) and not first_field(right):
                return left, type(relation), right
            if first_field(right) and not first_field(left):
                return right, _MIRRORED.get(type(relation), type(relation)), left
    return None


class Reading:
    """Evaluates a rule's expressions about `key`, and puts them into words. Without a state, formulas are kept."""

    def __init__(self, key: str, state: dict[str, Any] | None = None, names: dict[str, Any] | None = None) -> None:
        self.key = key
        self._globals = helpers(state or {})
        self._names = names or {}

    def evaluate(self, node: ast.expr) -> Any:
        """Return an expression's value, or UNKNOWN if it cannot be worked out."""
        try:
            return eval(compile(ast.unparse(node), "<rule>", "eval"), self._globals, self._names)
        except Exception:
            return UNKNOWN

    def clauses(self, node: ast.expr) -> Iterator[ast.expr]:
        """Yield the parts of a condition that must all hold."""
        match node:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    yield from self.clauses(part)
            case ast.Compare(left, relations, rights) if len(relations) > 1:
                for before, relation, after in zip([left, *rights], relations, rights, strict=False):
                    yield ast.Compare(before, [relation], [after])
            case ast.IfExp(test, body, otherwise) if (condition := self.evaluate(test)) is not UNKNOWN:
                yield from self.clauses(body if condition else otherwise)
            case _:
                yield node

    def clauses_of(self, checks: Iterable[Snippet]) -> list[ast.expr]:
        """Return the parts of several checks."""
        return [clause for check in checks for clause in self.clauses(parse(check.source))]

    def passing(self, clause: ast.expr, expected: Any) -> float | None:
        """Return the number that satisfies a clause. Where a rule multiplies both sides, that may be a neighbour."""
        near = (
            [expected, *(math.nextafter(expected, side) for side in (math.inf, -math.inf))]
            if is_number(expected)
            else []
        )
        tried = ((value, Reading(self.key, self._globals["s"], {"v": {"value": value}})) for value in near)
        return next((value for value, reading in tried if reading.evaluate(clause) is True), None)

    def broken_clause(self, node: ast.expr) -> ast.expr:
        """Return the first clause that does not hold, or else the whole condition."""
        outcomes = ((clause, self.evaluate(clause)) for clause in self.clauses(node))
        return next((clause for clause, holds in outcomes if holds is UNKNOWN or not holds), node)

    def formula(self, node: ast.AST) -> str:
        """Return an expression's source, with plain names for the record's fields and the state's variables."""
        text = ast.unparse(node).replace("v['value']", self.key).replace("math.", "")
        text = re.sub(r"\b(?:s|v\['metadata'\])\['(\w+)'\]|\bs\.get\('(\w+)'\)", lambda m: m[1] or m[2], text)
        return text.replace("ll.timestamp", "its time")

    def amount(self, node: ast.expr) -> str:
        """Return an expression's value as text, or its formula if the value is not known."""
        match node:
            case ast.BinOp(limit, ast.Mult(), ast.BinOp(ast.Constant(1), _, ast.Constant(1e-9))):
                node = limit  # the rest only allows for rounding
        value = self.evaluate(node)
        return self.formula(node) if value is UNKNOWN or value is None else show(value)

    def solution(self, node: ast.expr) -> ast.expr | None:
        """Return the expression that the field must equal, exactly or nearly, if the clause has one."""
        match comparison(node) or node:
            case (subject, ast.Eq, other) if field_of(subject):
                return other
            case (ast.BinOp(left, ast.Mult(), right), ast.Eq, other) if field_of(left) or field_of(right):
                return ast.BinOp(other, ast.Div(), right if field_of(left) else left)
            case (ast.Call(ast.Name("abs"), [ast.BinOp(left, ast.Sub(), right)]), ast.Lt, _) if field_of(left):
                return right
            case ast.Call(ast.Attribute(_, "isclose"), [left, right]) if field_of(left):
                return right
        return None

    def choices(self, node: ast.expr) -> list[Any]:
        """Return the values that satisfy a clause, or none if they cannot be listed."""
        match node:
            case ast.Compare(left, [ast.In()], [options]) if field_of(left):
                found = self.evaluate(options)
                return [] if found is UNKNOWN else sorted(found, key=str) if type(found) is set else list(found)
            case ast.BoolOp(ast.Or(), parts) if all(map(self.choices, parts)):
                return [choice for part in parts for choice in self.choices(part)]
        solution = self.solution(node)
        value = self.evaluate(solution) if solution else UNKNOWN
        return [] if value is UNKNOWN else [value]

    def wanted_fields(self, node: ast.expr) -> tuple[list[str], str] | None:
        """Return the fields of which a clause wants one to be present, and where, if that is what it asks.

        `'a' in v['metadata']` gives (["a"], "metadata").
        """
        match node:
            case ast.Compare(ast.Constant(name), [ast.In()], [holder]) if (path := field_of(holder)) is not None:
                return [str(name)], path[-1] if path else "record"
            case ast.BinOp(left, ast.BitOr(), right) | ast.BoolOp(ast.Or(), [left, right]):
                one, other = self.wanted_fields(left), self.wanted_fields(right)
                return (one[0] + other[0], one[1]) if one and other else None
        return None

    def expectation(self, node: ast.expr) -> str:
        """Return what one clause asks of its field, in words that can follow "expected"."""
        if wanted := self.wanted_fields(node):
            return f"{listing(wanted[0], 'or')} in its {wanted[1]}"
        if solution := self.solution(node):
            tolerance = comparison(node)
            within = f" to within {self.amount(tolerance[2])}" if tolerance and tolerance[1] is ast.Lt else ""
            return self.amount(solution) + within
        if choices := self.choices(node):
            return listing([show(choice) for choice in choices], "or", most=20)
        match comparison(node) or node:
            case (subject, ast.NotEq, ast.Constant("")) if field_of(subject):
                return "a value that is not empty"
            case (subject, type() as relation, other) if field_of(subject):
                return RELATIONS[relation].format(self.amount(other))
            case (ast.Call(ast.Name("len"), _), type() as relation, other):
                return f"a list of {RELATIONS[relation].format(self.amount(other))} items"
            case (ast.BinOp(left, ast.Mod(), step), ast.Eq, ast.Constant(0)) if field_of(left):
                return f"a multiple of {self.amount(step)}"
            case ast.Call(ast.Name("is_integer"), [inner]):
                return self._whole_number(inner)
            case (ast.Call(ast.Name("type"), _), ast.Eq, ast.Name("bool")):
                return "true or false"
            case ast.Call(ast.Name("isinstance"), [_, ast.Name("int")]):
                return "an integer"
            case ast.BoolOp(ast.Or(), parts):
                return ", or ".join(" and ".join(map(self.expectation, self.clauses(part))) for part in parts)
            case ast.IfExp(test, body, ast.Constant(True)):
                condition = self.wanted_fields(test)
                return f"{self.expectation(body)} if {f'it has {condition[0][0]}' if condition else self.formula(test)}"
            case ast.Subscript() if field_of(node):
                return "true"
        return f"such that {self.formula(node)}"

    def _whole_number(self, node: ast.expr) -> str:
        match node:
            case ast.BinOp(left, ast.Div(), step) if field_of(left):
                return f"a multiple of {self.amount(step)}"
            case ast.Call(ast.Attribute(_, "log2"), [ast.BinOp(left, ast.Div(), base)]) if field_of(left):
                return f"{self.amount(base)} times a power of 2"
        return "a whole number" if field_of(node) else f"such that {self.formula(node)} is a whole number"

    def label(self, clause: ast.expr) -> str:
        """Return the name of the field that a clause is about, or "" for the record's value itself."""
        clause = clause.body if isinstance(clause, ast.IfExp) else clause
        field = None if self.wanted_fields(clause) else first_field(clause)
        path = field_of(field) if field else None
        return str(path[-1]) if path and len(path) > 1 else ""
