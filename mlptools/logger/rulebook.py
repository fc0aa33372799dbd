"""What one benchmark's rules ask of a run: the keys to log, and the target to reach."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from mlptools import messages
from mlptools.check.log import choose_rules
from mlptools.check.official.engine import Engine, Outcome
from mlptools.check.official.target import find_target
from mlptools.errors import MlptoolsError
from mlptools.logger.preflight import Rules
from mlptools.records.reader import StrPath
from mlptools.records.record import Record


class Rulebook:
    """The rules for a run that is logged today. Where they cannot be read, it knows no keys and no target."""

    def __init__(self, benchmark: str, division: str, ruleset: str | None = None, rules: StrPath | None = None) -> None:
        self._benchmark, self._division = benchmark, division
        self._options = None
        try:
            self._options = Rules(ruleset, rules).options()
            self._choice, self._own_file = choose_rules(self._options, benchmark, time.time() * 1000, legacy=False)
        except MlptoolsError as error:
            messages.warn_once(f"the benchmark's rules cannot be read: {error}")
        self._target = find_target(self._outcome("closed", []).passes)

    @property
    def target_key(self) -> str | None:
        """The key whose values are held against the target, if there is one."""
        return self._target.key if self._target and self._target.is_real else None

    def keys_with(self, settings: Mapping[str, Any]) -> list[str]:
        """Return the keys that the rules name, in their order, once `settings` are logged: those can add some."""
        # The open division's rules name few keys. The closed division's spellings are the official ones there too.
        passes = [
            each for name in (self._division, "closed") for each in self._outcome(name, _records(settings)).passes
        ]
        return list(dict.fromkeys(key for each in passes for key in each.file.keys))

    def spelling_of_optimizer(self, name: str) -> str:
        """Return an optimizer's lower-case name as the rules spell it, which HPC's do with capitals."""

        def is_allowed(spelling: str) -> bool:
            failures = self._outcome("closed", _records({"opt_name": spelling})).failures
            return not any(failure.key == "opt_name" and failure.kind == "snippet" for failure in failures)

        return next(filter(is_allowed, (name, name.upper(), name.title().replace("mw", "mW"))), name)

    def is_reached(self, settings: Mapping[str, Any], accuracies: Iterable[Record]) -> bool:
        """Return whether these records reach the target, which both divisions share."""
        if self.target_key is None:
            messages.warn_once(f"no target is known for {self._benchmark}, so run.accuracy() is never true")
            return False
        target = find_target(self._outcome("closed", [*_records(settings), *accuracies]).passes)
        return bool(target and target.reached)

    def _outcome(self, division: str, records: list[Record]) -> Outcome:
        if self._options is None:
            return Outcome([], [], [])
        engine = Engine(self._choice.ruleset, None, self._own_file)
        engine.feed(_records({"submission_division": division, "submission_benchmark": self._benchmark}) + records)
        return engine.finish()


def _records(values: Mapping[str, Any]) -> list[Record]:
    return [Record(key, value, {}, 0) for key, value in values.items()]
