"""What one benchmark's rules ask of a run: the keys to log, and the target to reach."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import Any

from mlptools.check.log import choose_rules
from mlptools.check.official.engine import Engine, Outcome
from mlptools.check.official.rule_phrases import Reading, prerequisites
from mlptools.check.official.rulefile import RuleFile
from mlptools.check.official.target import find_target
from mlptools.check.options import AskedRules
from mlptools.check.plan.evaluations import Evaluations, evaluations_at
from mlptools.distributed.ranks import warn_on_rank_0
from mlptools.errors import MlptoolsError
from mlptools.records.keys import TIMELINE_KEYS
from mlptools.records.record import Record
from mlptools.spec import upstream
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.rounds import Round
from mlptools.spec.written_values import written_values


class Rulebook:
    """The rules for a run that is logged today. Where they cannot be read, it knows no keys and no target."""

    def __init__(self, benchmark: str, division: str, rules: AskedRules) -> None:
        self._benchmark, self._division = benchmark, division
        self.ruleset: Round | None = None
        try:
            choice, self._own_file = choose_rules(rules.options(), benchmark, time.time() * 1000, legacy=False)
            self.ruleset = choice.ruleset
        except MlptoolsError as error:
            warn_on_rank_0(f"the benchmark's rules cannot be read: {error}")
        passes, known = self._outcome("closed", []).passes, benchmark_named(benchmark)
        self._target = find_target(passes)
        targets = [rule.target for each in passes for rule in each.file.keys.values() if rule.target]
        # A limit on the value itself, which no setting can move.
        is_fixed = self._target and len(self._target.bounds) == 1 and not any("s[" in each.source for each in targets)
        self._fixed_bound = self._target.bounds[0] if self._target and is_fixed else None
        self.evaluations_per_epoch = known.evaluations_per_epoch
        self.counts_passes = known.epoch_num_counts == "epochs"  # over the data, in epoch_num
        reading = Reading("")
        checks = [check for each in passes for rule in each.file.keys.values() if rule.target for check in rule.checks]
        self.wants_epochs = (["epoch_num"], "metadata") in map(reading.wanted_fields, reading.clauses_of(checks))

    @property
    def target_key(self) -> str | None:
        """The key whose values are held against the target, if there is one."""
        return self._target.key if self._target and self._target.is_real else None

    def keys_with(self, settings: Mapping[str, Any]) -> list[str]:
        """Return the keys that the rules name, in their order, once `settings` are logged: those can add some."""
        usual = [key for key, row in written_values(self._benchmark, self._division).items() if row.is_usual]
        return list(dict.fromkeys([*(key for file in self._files(settings) for key in file.keys), *usual]))

    def prerequisites_with(self, settings: Mapping[str, Any]) -> dict[str, list[str]]:
        """Return the settings that must be logged before each other one, once `settings` are logged."""
        needed: dict[str, list[str]] = {}
        for file in self._files(settings):
            for key in file.keys.keys() - {*TIMELINE_KEYS, self.target_key}:
                needed.setdefault(key, []).extend(
                    each for each in prerequisites(file, key) if each not in TIMELINE_KEYS
                )
        return needed

    def evaluations(self, batch_size: int, train_samples: int | None) -> Evaluations | None:
        """Return the closed division's schedule in samples, or None if none is known."""
        if self.ruleset is None:
            return None
        return evaluations_at(self.ruleset, self._benchmark, batch_size, train_samples, self._own_file)

    def read_references(self) -> None:
        """Read the benchmark's reference convergence points now, for a check that will come on the clock."""
        with contextlib.suppress(MlptoolsError):  # that check says why
            if self.ruleset:
                upstream.rcp_entries(self.ruleset.usage, self.ruleset.version, self._benchmark)
                upstream.rcp_tables()

    def spelling_of_optimizer(self, name: str) -> str:
        """Return an optimizer's lower-case name as the rules spell it, which HPC's do with capitals."""

        def is_allowed(spelling: str) -> bool:
            failures = self._outcome("closed", _records({"opt_name": spelling})).failures
            return not any(failure.key == "opt_name" and failure.kind == "snippet" for failure in failures)

        return next(filter(is_allowed, (name, name.upper(), name.title().replace("mw", "mW"))), name)

    def is_reached(self, settings: Mapping[str, Any], accuracies: Sequence[Record]) -> bool:
        """Return whether these records reach the target, which both divisions share."""
        if self.target_key is None or all(map(self._is_plainly_short, accuracies)):
            return False
        target = find_target(self._outcome("closed", [*_records(settings), *accuracies]).passes)
        return bool(target and target.reached)

    def _is_plainly_short(self, accuracy: Record) -> bool:
        """Tell whether an accuracy misses a fixed limit, as most do. Running the rules would take clock time."""
        bound = self._fixed_bound
        return bool(bound and (metric := bound.metric(accuracy.value)) is not None and bound.shortfall(metric) > 0)

    def _files(self, settings: Mapping[str, Any]) -> list[RuleFile]:
        # The open division's rules name few keys. The closed division's spellings are the official ones there too.
        divisions = dict.fromkeys((self._division, "closed"))
        return [each.file for name in divisions for each in self._outcome(name, _records(settings)).passes]

    def _outcome(self, division: str, records: list[Record]) -> Outcome:
        if self.ruleset is None:
            return Outcome([], [], [])
        engine = Engine(self.ruleset, None, self._own_file)
        engine.feed(_records({"submission_division": division, "submission_benchmark": self._benchmark}) + records)
        return engine.finish()


def _records(values: Mapping[str, Any]) -> list[Record]:
    return [Record(key, value, {}, 0) for key, value in values.items()]
