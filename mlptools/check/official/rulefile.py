"""Load a rule file in the official format, and compile each of its snippets once."""

import functools
import os
import re
from types import CodeType
from typing import Any

import yaml
from msgspec import Struct

from mlptools.errors import CheckError, os_reason
from mlptools.spec.upstream import RULES_FOLDER

_BLOCK_FIELDS = {
    "BEGIN": {"CODE"},
    "KEY": {"NAME", "REQ", "PRE", "CHECK", "POST", "FIRST_CHECK", "ATLEAST_ONE_CHECK"},
    "END": {"PRE", "CHECK"},
}
_REQUIREMENT = r"(EXACTLY_ONE|AT_LEAST_ONE|OPTIONAL)|AT_LEAST\(\s*(\d+)\s*\)|AT_LEAST_ONE_OR\((.+)\)"
_MERGE = r"""\.key == ["'](\w+)["'].*?\.key = ["'](\w+)["']"""


class Snippet(Struct, eq=False):
    """One piece of Python in a rule file, compiled."""

    source: str
    code: CodeType
    is_test: bool  # an expression that must be true, not a statement


class KeyRule(Struct):
    """A rule file's KEY block: how often a key must be logged, and the snippets to run on its records."""

    key: str
    fewest: int
    only_once: bool
    alternatives: tuple[str, ...]  # keys, this one first, of which any one will do
    steps: tuple[Snippet, ...]  # PRE, CHECK and POST, in order
    first_checks: tuple[Snippet, ...]
    target: Snippet | None  # must hold for at least one record
    reads_line: bool  # a snippet uses `ll`, which costs more to build than `v`
    all_checks: CodeType | None  # the steps as one function of `v`, where they are all simple tests

    @property
    def checks(self) -> list[Snippet]:
        return [step for step in self.steps if step.is_test]

    @property
    def is_required(self) -> bool:
        return bool(self.fewest or self.alternatives)


class RuleFile(Struct, eq=False):
    """One rule file, with its BEGIN, KEY and END blocks."""

    path: str
    begin: Snippet | None
    keys: dict[str, KeyRule]
    end: tuple[Snippet, ...]
    queueing_keys: tuple[str, ...]  # their snippets can ask for another file
    merged_from: dict[str, str]  # by each key whose records BEGIN makes, the logged key that it makes them from

    @property
    def name(self) -> str:
        return self.path.removeprefix(RULES_FOLDER + os.sep)

    @property
    def needs_whole_log(self) -> bool:
        return self.begin is not None and "loglines" in self.begin.source


class _UnknownSyntax(Exception):
    pass


def load(path: str) -> RuleFile:
    """Return the rule file at a path, from a cache. Raise CheckError if it cannot be read or understood."""
    try:
        # The installed files stay as they are while a process runs; a user's own may be edited.
        return _load(path, 0 if path.startswith(RULES_FOLDER) else os.stat(path).st_mtime_ns)
    except OSError as error:
        raise CheckError(f"cannot read the rule file {path}: {os_reason(error)}") from None
    except yaml.YAMLError as error:
        raise CheckError(f"the rule file {path} is not valid YAML: {' '.join(str(error).split())}") from None
    except _UnknownSyntax as error:
        raise CheckError(f"the rule file {path} has syntax that mlptools does not know: {error}") from None


@functools.cache
def _load(path: str, _modified_ns: int) -> RuleFile:
    with open(path, "rb") as file:
        blocks = yaml.load(file, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    if not isinstance(blocks, list | None):
        raise _UnknownSyntax("it is not a list of BEGIN, KEY and END blocks")
    by_kind: dict[str, list[dict[str, Any]]] = {kind: [] for kind in _BLOCK_FIELDS}
    for block in blocks or []:
        kind, fields = _validated(block)
        by_kind[kind].append(fields)
    if len(by_kind["BEGIN"]) > 1 or len(by_kind["END"]) > 1:
        raise _UnknownSyntax("more than one BEGIN or END block")

    begin = next((snippet for fields in by_kind["BEGIN"] for snippet in _snippets(fields, "CODE")), None)
    keys = {rule.key: rule for rule in map(_key_rule, by_kind["KEY"])}
    end = tuple(snippet for fields in by_kind["END"] for snippet in _snippets(fields, "PRE", "CHECK"))
    queueing = (key for key, rule in keys.items() if any("enqueue_config" in step.source for step in rule.steps))
    merged_from = {made: logged for logged, made in re.findall(_MERGE, begin.source, re.DOTALL)} if begin else {}
    return RuleFile(path, begin, keys, end, tuple(queueing), merged_from)


def _validated(block: Any) -> tuple[str, dict[str, Any]]:
    if not isinstance(block, dict) or len(block) != 1:
        raise _UnknownSyntax(f"{str(block)[:60]} is not one BEGIN, KEY or END block; check its indentation")
    ((kind, fields),) = block.items()
    if kind not in _BLOCK_FIELDS or not isinstance(fields, dict):
        raise _UnknownSyntax(f"the block {kind}")
    if unknown := fields.keys() - _BLOCK_FIELDS[kind]:
        raise _UnknownSyntax(f"the field {min(unknown)} of a {kind} block")
    return kind, fields


def _key_rule(fields: dict[str, Any]) -> KeyRule:
    key = fields.get("NAME")
    if not isinstance(key, str):
        raise _UnknownSyntax("a KEY block without a NAME")
    requirement = re.fullmatch(_REQUIREMENT, str(fields.get("REQ", "OPTIONAL")))
    if requirement is None:
        raise _UnknownSyntax(f"REQ: {fields['REQ']} for {key}")
    word, number, others = requirement.groups()
    steps, first_checks = _snippets(fields, "PRE", "CHECK", "POST"), _snippets(fields, "FIRST_CHECK")
    targets = _snippets(fields, "ATLEAST_ONE_CHECK")
    reads_line = any(re.search(r"\bll\b", snippet.source) for snippet in steps + first_checks + targets)
    return KeyRule(
        key,
        fewest=int(number or word in ("EXACTLY_ONE", "AT_LEAST_ONE")),
        only_once=word == "EXACTLY_ONE",
        alternatives=(key, *(name.strip() for name in others.split(","))) if others else (),
        steps=steps,
        first_checks=first_checks,
        target=targets[0] if targets else None,
        reads_line=reads_line,
        all_checks=None if reads_line or targets or requirement[1] == "EXACTLY_ONE" else _as_one_function(steps),
    )


def _as_one_function(steps: tuple[Snippet, ...]) -> CodeType | None:
    """Compile a key's checks into one function, or return None if they are not all simple tests.

    A call costs a third of an eval. Nested scopes are left out, as they would see `v` where an eval's do not.
    """
    if not all(step.is_test and not any(isinstance(part, CodeType) for part in step.code.co_consts) for step in steps):
        return None
    tests = " and ".join(f"({step.source}\n)" for step in steps) or "True"
    return next(
        part for part in compile(f"lambda v: {tests}", "<rule>", "eval").co_consts if isinstance(part, CodeType)
    )


def _snippets(fields: dict[str, Any], *names: str) -> tuple[Snippet, ...]:
    snippets = []
    for name in names:
        if name not in fields:
            continue
        may_be_list = name in ("CHECK", "FIRST_CHECK")
        for source in fields[name] if may_be_list and isinstance(fields[name], list) else [fields[name]]:
            if not isinstance(source, str):
                raise _UnknownSyntax(f"{name} holds {str(source)[:60]}, not Python source")
            snippets.append(_compiled(source.strip(), is_test="CHECK" in name))
    return tuple(snippets)


def _compiled(source: str, is_test: bool) -> Snippet:
    try:
        return Snippet(source, compile(source, "<rule>", "eval" if is_test else "exec"), is_test)
    except (SyntaxError, ValueError):
        raise _UnknownSyntax(f"{source[:80]!r} is not valid Python") from None
