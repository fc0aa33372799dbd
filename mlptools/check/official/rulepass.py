"""One rule file's pass over a log, with the official checker's meaning for every snippet."""

import json
import math
from collections.abc import Iterable
from types import FunctionType
from typing import Any, Literal

from msgspec import Struct

from mlptools.check.official.rulefile import KeyRule, RuleFile, Snippet
from mlptools.errors import CheckError
from mlptools.records.record import TOKEN, Record

FailureKind = Literal["snippet", "missing", "too-few", "differing", "repeated", "target", "no-file"]


class Failure(Struct, eq=False):
    """One way in which a log broke a rule, with the first record that did."""

    kind: FailureKind
    file: RuleFile
    key: str | None = None
    record: Record | None = None
    snippet: Snippet | None = None
    count: int = 1
    state: dict[str, Any] = {}  # `s` when it happened
    keys_before: frozenset[str] = frozenset()
    raised: Exception | None = None
    erasable: bool = True  # a later file that names the key makes the official checker forget it
    crashes: bool = False
    ms_per_unit: int = 1  # of the times in `state`

    @property
    def line(self) -> int | None:
        return self.record.line if self.record else None

    @property
    def logged_key(self) -> str | None:
        """The key as the log has it. It differs from `key` where the rule file merges records under a new one."""
        return self.file.merged_from.get(self.key or "", self.key)

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys of which any one would have done."""
        if self.key is None:
            return ()
        return (self.kind == "missing" and self.file.keys[self.key].alternatives) or (self.key,)


class Request(Struct):
    """A snippet's call of `enqueue_config`."""

    snippet: Snippet | None
    record: Record | None


class _Tally(Struct, gc=False):
    first: Record
    count: int = 1
    repeat: Record | None = None
    differing: Record | None = None


class _Line(Struct, gc=False):
    """What snippets know as `ll`."""

    full_string: str
    timestamp: float
    key: str
    value: dict[str, Any]
    lineno: int


def helpers(state: dict[str, Any]) -> dict[str, Any]:
    """Return the global names that a snippet can use, apart from `enqueue_config`."""
    return {"s": state, "math": math, "is_integer": _is_integer, "print": lambda *args, **kwargs: None}


def record_names(record: Record, with_line: bool = True, ms_per_unit: int = 1) -> dict[str, Any]:
    """Return the names by which a snippet sees a record: `v`, and `ll` if `with_line`."""
    value = {"value": record.value, "metadata": record.metadata}
    if not with_line:
        return {"v": value}
    text = (TOKEN + record.raw).decode("latin-1")
    return {"v": value, "ll": _Line(text, record.time_ms / ms_per_unit, record.key, value, record.line)}


def _is_integer(value: float) -> bool:
    return abs(round(value) - value) < 0.00001


def _is_json(state: dict[str, Any]) -> bool:
    try:
        json.dumps(state, sort_keys=True)
    except (TypeError, ValueError):
        return False
    return True


class RulePass:
    """Runs one rule file over records, and keeps its state and failures."""

    def __init__(self, file: RuleFile, ms_per_unit: int) -> None:
        self.file = file
        self.state: dict[str, Any] = {}
        self.tallies: dict[str, _Tally] = {}
        self.requests: dict[str, Request] = {}
        self.reached: dict[str, Record] = {}  # the first record of each key that met its target
        self.derived: list[Record] = []  # records that BEGIN made from the log's own
        self._ms_per_unit = ms_per_unit
        self._globals = helpers(self.state) | {"enqueue_config": self._request}
        self._failures: dict[Snippet, Failure] = {}
        self._shortcuts: dict[str, FunctionType] = {}
        self._running: tuple[Snippet | None, Record | None] = (None, None)
        if file.begin and not file.needs_whole_log:
            self._run(file.begin, None, {}, crashes=True)

    def feed(self, records: Iterable[Record]) -> None:
        rules, tallies, namespace, shortcuts = self.file.keys, self.tallies, self._globals, self._shortcuts
        for record in records:
            key = record.key
            if key not in rules:
                continue
            tally = tallies.get(key)
            if tally and (passes := shortcuts.get(key)):
                try:
                    if passes({"value": record.value, "metadata": record.metadata}):
                        tally.count += 1
                        continue
                except Exception:
                    pass  # running the checks one by one, below, finds out which it was
            rule = rules[key]
            steps = rule.steps
            if tally is None:
                tallies[key] = _Tally(record)
                steps += rule.first_checks
                if rule.all_checks:
                    shortcuts[key] = FunctionType(rule.all_checks, namespace)
            else:
                tally.count += 1
                if rule.only_once:
                    self._note_repeat(tally, record)
                if "submission_" in key:
                    steps = ()
            names = record_names(record, rule.reads_line, self._ms_per_unit)
            for snippet in steps:
                if not snippet.is_test:
                    self._run(snippet, record, dict(names))
                    continue
                try:
                    if not eval(snippet.code, namespace, names):
                        self._fail(snippet, record)
                except Exception as error:
                    self._fail(snippet, record, error)
            if rule.target:
                self._try_target(rule.target, record, names)

    def feed_whole_log(self, records: list[Record]) -> list[Record]:
        """Let BEGIN read and extend `loglines`, then make the pass. Returns the list as BEGIN left it."""
        import dataclasses

        assert self.file.begin
        line_class = dataclasses.make_dataclass("LogLine", _Line.__struct_fields__)
        lines = [record_names(record, True, self._ms_per_unit)["ll"] for record in records]
        lines = [line_class(*(getattr(line, name) for name in _Line.__struct_fields__)) for line in lines]
        names: dict[str, Any] = {"loglines": lines}
        try:
            exec(self.file.begin.code, self._globals, names)
        except Exception as error:
            # The loop variable, where the snippet has one, shows which record it tripped over.
            line = getattr(names.get("line"), "lineno", None)
            culprit = next((record for record in records if record.line == line), None)
            self._fail(self.file.begin, culprit, error, crashes=True)
            return records
        # A merged record takes the time of its latest part, and here that part's line too.
        part_lines = {each.time_ms: each.line for each in records if each.key in self.file.merged_from.values()}
        extended = [
            Record(
                line.key,
                line.value["value"],
                line.value["metadata"],
                line.timestamp * self._ms_per_unit,
                line=line.lineno if line.lineno > 0 else part_lines.get(line.timestamp, 0),
            )
            for line in lines
        ]
        self.derived = extended[len(records) :]
        self.feed(extended)
        return extended

    def run_end(self) -> None:
        """Run the file's END block, once the last record has been fed."""
        for snippet in self.file.end:
            if not snippet.is_test:
                self._run(snippet, None, self._globals, crashes=True)
                continue
            try:
                if not eval(snippet.code, self._globals):
                    self._fail(snippet, None)
            except Exception as error:
                self._fail(snippet, None, error)

    def failures_so_far(self) -> list[Failure]:
        """Return the failures that no later record can undo."""
        failures = list(self._failures.values())
        for key, tally in self.tallies.items():
            if tally.differing:
                failures.append(Failure("differing", self.file, key, tally.differing, count=tally.count))
            elif tally.repeat:
                failures.append(Failure("repeated", self.file, key, tally.repeat, count=tally.count))
        return failures

    def shortfalls(self) -> list[Failure]:
        """Return the failures that later records could still undo: missing keys, and a target not yet reached."""
        tallies = self.tallies
        doubtful = (
            rule for key, rule in self.file.keys.items() if key not in tallies or rule.fewest > 1 or rule.target
        )
        return [failure for rule in doubtful for failure in self._shortfalls(rule)]

    def _shortfalls(self, rule: KeyRule) -> Iterable[Failure]:
        tally = self.tallies.get(rule.key)
        if tally is None:
            if rule.is_required and not any(key in self.tallies for key in rule.alternatives):
                yield Failure("missing", self.file, rule.key, count=0, erasable=not rule.alternatives)
            return
        if tally.count < rule.fewest:
            yield Failure("too-few", self.file, rule.key, tally.first, count=tally.count)
        if rule.target and rule.key not in self.reached:
            yield Failure("target", self.file, rule.key, None, rule.target, state=self.state, erasable=False)

    @staticmethod
    def _note_repeat(tally: _Tally, record: Record) -> None:
        tally.repeat = tally.repeat or record
        # The official checker's list.count goes by identity first, so a repeated NaN is the same value to it.
        value, first = record.value, tally.first.value
        if tally.differing is None and value != first and repr(value) != repr(first):
            tally.differing = record

    def _try_target(self, target: Snippet, record: Record, names: dict[str, Any]) -> None:
        try:
            if eval(target.code, self._globals, names):
                self.reached.setdefault(record.key, record)
        except Exception as error:
            self._fail(target, record, error, crashes=True)

    def _run(self, snippet: Snippet, record: Record | None, names: dict[str, Any], crashes: bool = False) -> None:
        self._running = snippet, record
        try:
            exec(snippet.code, self._globals, names)
        except Exception as error:
            self._fail(snippet, record, error, crashes)

    def _request(self, name: str) -> None:
        self.requests.pop(name, None)  # a file asked for again runs again, so its last place counts
        self.requests[name] = Request(*self._running)

    def _fail(
        self, snippet: Snippet, record: Record | None, raised: Exception | None = None, crashes: bool = False
    ) -> None:
        if snippet in self._failures:
            self._failures[snippet].count += 1
            return
        if isinstance(raised, NameError):
            raise CheckError(f"the rule file {self.file.path} has syntax that mlptools does not know: {raised}")
        # The official message for a failed test holds the state as JSON, which a complex number cannot be.
        crashes = crashes or (snippet.is_test and not _is_json(self.state))
        self._failures[snippet] = Failure(
            "snippet",
            self.file,
            record.key if record else None,
            record,
            snippet,
            state={name: value.copy() if type(value) is list else value for name, value in self.state.items()},
            keys_before=frozenset(self.tallies),
            raised=raised and raised.with_traceback(None),
            erasable=record is not None and not crashes,
            crashes=crashes,
            ms_per_unit=self._ms_per_unit,
        )
