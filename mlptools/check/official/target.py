"""A benchmark's quality target, read from its rule, and how near a run came."""

import ast
import functools
import math
import operator
from typing import Any

from msgspec import Struct

from mlptools.check.official.rule_phrases import RELATIONS, Reading, comparison, field_of, parse
from mlptools.check.official.rulefile import Snippet
from mlptools.check.official.rulepass import RulePass
from mlptools.records.record import Record
from mlptools.text import is_number, rounded


class Bound(Struct, frozen=True):
    """One limit that the target puts on a metric."""

    part: str | None  # of a value that holds several metrics
    relation: type
    limit: float

    @property
    def higher_is_better(self) -> bool:
        return self.relation in (ast.Gt, ast.GtE)

    @property
    def is_sanity_check(self) -> bool:
        """Whether the limit is only the edge of the metric's range, which is all that open divisions have."""
        return self.limit == 0 if self.higher_is_better else self.limit in (1, 100)

    def metric(self, value: Any) -> float | None:
        """Return the finite number in a logged value that this bound is about, or None."""
        if self.part is not None:
            value = value.get(self.part) if isinstance(value, dict) else None
        return value if is_number(value) and math.isfinite(value) else None

    def shortfall(self, metric: float) -> float:
        """Return how far a metric is from the limit. It is negative once the limit is passed."""
        return self.limit - metric if self.higher_is_better else metric - self.limit

    def __str__(self) -> str:
        return f"{self.part or ''} {RELATIONS[self.relation].format(rounded(self.limit))}".strip()


class Target(Struct):
    """A benchmark's quality target, and the record that reached it, if any did."""

    key: str
    words: str
    bounds: tuple[Bound, ...]
    reached: Record | None
    derived: list[Record]  # records that the rule file made, when it is those that carry the metric

    @property
    def is_real(self) -> bool:
        """Whether there is a quality to reach, and not just a range to stay within."""
        return not all(bound.is_sanity_check for bound in self.bounds)

    def best(self, logged: list[Record]) -> Record | None:
        """Return the record nearest the target or furthest past it; without a real target, the last."""
        records = self.derived or logged
        if not self.is_real:
            return next((record for record in reversed(records) if self._distance(record) < math.inf), None)
        bound = self.bounds[0]
        if len(self.bounds) == 1 and bound.part is None:  # the usual case, without a call for each record
            numbers = [each for each in records if type(each.value) in (float, int) and -1e300 < each.value < 1e300]
            return (max if bound.higher_is_better else min)(numbers, key=operator.attrgetter("value"), default=None)
        nearest = min(records, key=self._distance, default=None)
        return nearest if nearest and self._distance(nearest) < math.inf else None

    def metrics(self, record: Record) -> Any:
        """Return a record's value, or where the target has several metrics, those by name."""
        parts = {bound.part: bound.metric(record.value) for bound in self.bounds if bound.part}
        return parts or record.value

    def _distance(self, record: Record) -> float:
        worst = -math.inf
        for bound in self.bounds:
            metric = bound.metric(record.value)
            if metric is None:
                return math.inf
            worst = max(worst, bound.shortfall(metric) / (abs(bound.limit) or 1))
        return worst


def find_target(passes: list[RulePass]) -> Target | None:
    """Return the target of the last rule file that has one."""
    for rule_pass in reversed(passes):
        for key, rule in rule_pass.file.keys.items():
            if rule.target:
                return target_of(rule_pass, key, rule.target)
    return None


def target_of(rule_pass: RulePass, key: str, snippet: Snippet) -> Target:
    """Return the target that a key's ATLEAST_ONE_CHECK snippet sets."""
    state = rule_pass.state if "s[" in snippet.source else {}
    numbers = tuple((name, value) for name, value in state.items() if is_number(value))
    logged_key = rule_pass.file.merged_from.get(key, key)
    words, bounds = _read(logged_key, snippet.source, numbers)
    derived = [record for record in rule_pass.derived if record.key == key]
    return Target(logged_key, words, bounds, rule_pass.reached.get(key), derived)


@functools.lru_cache(maxsize=256)
def _read(key: str, source: str, state: tuple[tuple[str, float], ...]) -> tuple[str, tuple[Bound, ...]]:
    reading = Reading(key, dict(state))
    clauses = list(reading.clauses(parse(source)))
    bounds = []
    for subject, relation, other in filter(None, map(comparison, clauses)):
        path, limit = field_of(subject), reading.evaluate(other)
        if path and path[0] == "value" and relation not in (ast.Eq, ast.NotEq) and is_number(limit):
            bounds.append(Bound(path[1] if len(path) > 1 else None, relation, limit))
    if len(bounds) < len(clauses):
        return " and ".join(map(reading.expectation, clauses)), ()
    # A metric's first real bound is its target; a second one only caps the range.
    by_part: dict[str | None, Bound] = {}
    for bound in sorted(bounds, key=lambda bound: bound.is_sanity_check):
        by_part.setdefault(bound.part, bound)
    return " and ".join(map(str, by_part.values())), tuple(by_part.values())
