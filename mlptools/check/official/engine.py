"""Run a ruleset's files over a stream of records, as the official checker runs them over a list.

That checker finishes one file before it starts the next. Here every file reads along, and one that
is asked for late catches up on the records so far, which are kept only while that can still happen.
"""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct, structs

from mlptools.check.official import rulefile
from mlptools.check.official.backlog import Backlog
from mlptools.check.official.rulefile import RuleFile
from mlptools.check.official.rulepass import Failure, RulePass
from mlptools.records.record import Record
from mlptools.spec.rounds import Round
from mlptools.spec.upstream import RULES_FOLDER


class Outcome(Struct):
    """The result of running a round's rule files over a log."""

    passes: list[RulePass]  # in the official order
    failures: list[Failure]
    erased: list[tuple[Failure, RuleFile]]  # with the later file that erased each


class Engine:
    """Runs `first_file` over a log, and every rule file that it asks for.

    `first_file` is the round's common.yaml or `--config`. `own_file` stands in for a benchmark's.
    """

    def __init__(self, ruleset: Round, first_file: str | None = None, own_file: str | None = None) -> None:
        self._ruleset = ruleset
        self._has_own_file = own_file is not None
        self._passes: dict[str, RulePass] = {}
        self._history: Backlog | None = Backlog()
        self._first = self._start(first_file or os.path.join(RULES_FOLDER, ruleset.folder, "common.yaml"))
        self._own = [self._start(own_file, is_own=True)] if own_file else []

    def feed(self, records: list[Record]) -> None:
        if self._history is not None:
            self._history.add(records)
        for rule_pass in self._passes.values():
            if not rule_pass.file.needs_whole_log:
                rule_pass.feed(records)
        if self._history is not None:
            self._in_order()
            if not any(map(_may_need_history, self._passes.values())):
                self._history = None

    def so_far(self) -> Outcome:
        """Return the failures that are certain, whatever is logged next."""
        passes, failures = self._in_order()
        failures += [failure for rule_pass in passes for failure in rule_pass.failures_so_far()]
        outcome = _after_erasure(passes, failures)
        if any(key not in rule_pass.tallies for rule_pass in passes for key in rule_pass.file.queueing_keys):
            at_risk = self._keys_of_files_to_come()
            outcome.failures = [each for each in outcome.failures if not (each.erasable and each.key in at_risk)]
        return outcome

    def still_missing(self) -> list[Failure]:
        """Return a failure for each required key that has not been logged yet."""
        passes = self._in_order()[0]
        reading = [rule_pass for rule_pass in passes if not rule_pass.file.needs_whole_log]
        lacking = [failure for rule_pass in reading for failure in rule_pass.shortfalls()]
        for waiting in passes:
            if waiting not in reading and self._history is not None:
                trial = RulePass(waiting.file, self._ruleset.ms_per_unit)
                trial.feed(self._history)
                lacking += trial.shortfalls()
        return [failure for failure in _after_erasure(passes, lacking).failures if failure.kind == "missing"]

    def finish(self) -> Outcome:
        """Run each file's END block, and return the outcome for the complete log."""
        ended: list[RulePass] = []
        while rule_pass := next((each for each in self._in_order()[0] if each not in ended), None):
            if rule_pass.file.needs_whole_log:
                extended = rule_pass.feed_whole_log(list(self._history or ()))
                self._history = Backlog()
                self._history.add(extended)
            rule_pass.run_end()
            ended.append(rule_pass)
        passes, failures = self._in_order()
        for rule_pass in passes:
            failures += rule_pass.failures_so_far() + rule_pass.shortfalls()
        return _after_erasure(passes, failures)

    def _start(self, path: str, is_own: bool = False) -> RulePass:
        if path not in self._passes:
            file = rulefile.load(path)
            if self._has_own_file and not is_own:
                file = _for_any_benchmark(file)
            self._passes[path] = RulePass(file, self._ruleset.ms_per_unit)
            if not file.needs_whole_log:
                self._passes[path].feed(self._history or ())
        return self._passes[path]

    def _in_order(self) -> tuple[list[RulePass], list[Failure]]:
        """Start the files asked for. Returns all passes breadth first, and the requests that were refused."""
        queue: list[tuple[RulePass, tuple[str, ...]]] = [(self._first, (self._first.file.path,))]
        refused = []
        for rule_pass, ancestors in queue:
            for name, request in rule_pass.requests.items():
                path = _requested_path(name, request.snippet.source if request.snippet else "")
                if path is None or path in ancestors:  # the official checker would loop for ever
                    record = request.record
                    key = record.key if record else None
                    failure = Failure("no-file", rule_pass.file, key, record, request.snippet, erasable=False)
                    failure.crashes = True
                    refused.append(failure)
                else:
                    queue.append((self._start(path), (*ancestors, path)))
        last_first = dict.fromkeys([*self._own, *(rule_pass for rule_pass, _ in reversed(queue))])
        return list(reversed(last_first)), refused

    def _keys_of_files_to_come(self) -> set[str]:
        folder = os.path.join(RULES_FOLDER, self._ruleset.folder)
        paths = {os.path.join(folder, name) for name in _rule_files_in(folder)} - self._passes.keys()
        return {key for path in paths for key in rulefile.load(path).keys}


def outcome_of(
    ruleset: Round, values: Mapping[str, Any], own_file: str | None = None, then: Iterable[Record] = ()
) -> Outcome:
    """Return the outcome for a log that holds nothing but these keys and values, and `then` some records."""
    engine = Engine(ruleset, None, own_file)
    engine.feed([*(Record(key, value, {}, 0) for key, value in values.items()), *then])
    return engine.finish()


def _may_need_history(rule_pass: RulePass) -> bool:
    file = rule_pass.file
    if file.needs_whole_log or any("enqueue_config" in snippet.source for snippet in file.end):
        return True
    # Snippets of a submission_* key run once; those of any other key may ask for a file at any time.
    return any("submission_" not in key or key not in rule_pass.tallies for key in file.queueing_keys)


@functools.lru_cache(maxsize=256)
def _requested_path(name: object, source: str) -> str | None:
    """Return the path of the rule file that a snippet asks for, or None if it is absent or not allowed.

    A logged value may pick a file, but only in a folder that the rule itself spells out.

    That is the ruleset's own folder, except that 4.0.0's ResNet rule names 3.1.0's.
    """
    folder, file_name = os.path.split(str(name))
    if not any(f"{quote}{folder}/" in source for quote in "'\""):
        return None
    folder = os.path.join(RULES_FOLDER, folder)
    return os.path.join(folder, file_name) if file_name in _rule_files_in(folder) else None


@functools.cache
def _rule_files_in(folder: str) -> frozenset[str]:
    return frozenset(name for name in (os.listdir(folder) if os.path.isdir(folder) else ()) if ".y" in name)


def _for_any_benchmark(file: RuleFile) -> RuleFile:
    """Return the file without its rule on the benchmark's name, so that a user's own benchmark passes it."""
    key = "submission_benchmark"
    if key not in file.keys:
        return file
    keys = file.keys | {key: structs.replace(file.keys[key], steps=())}
    queueing_keys = tuple(other for other in file.queueing_keys if other != key)
    return structs.replace(file, keys=keys, queueing_keys=queueing_keys)


def _after_erasure(passes: list[RulePass], failures: list[Failure]) -> Outcome:
    """Set apart the failures that the official checker forgets because a later file names the same key."""
    outcome = Outcome(passes, [], [])
    files = [rule_pass.file for rule_pass in passes]
    for failure in failures:
        later = files[files.index(failure.file) + 1 :] if failure.erasable else []
        if eraser := next((file for file in reversed(later) if failure.key in file.keys), None):
            outcome.erased.append((failure, eraser))
        else:
            outcome.failures.append(failure)
    return outcome
