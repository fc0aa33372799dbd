"""Explain failures of records that a rule file makes by merging logged ones, as Stable Diffusion's does."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.explain.key_order import broken_clause, reading_of
from mlptools.check.explain.missing_keys import MISSING_KEY
from mlptools.check.explain.wrong_values import MISSING_FIELD
from mlptools.check.findings import Finding
from mlptools.check.official.rulepass import Failure
from mlptools.text import count, likewise, listing


def merged_records(log: ExaminedLog) -> Iterator[Finding]:
    """Yield findings that name the logged records, not the merged ones. A missed target is left unclaimed."""
    merging = [failure for failure in log.unexplained if failure.key != failure.logged_key]
    if not merging:
        return
    key = merging[0].logged_key or ""
    logged = log.records.first(key)
    if log.unexplained.claim(lambda failure: failure in merging and failure.kind == "missing") and logged:
        yield MISSING_FIELD.found(log.path, f"{key} has no metric in its metadata", line=logged.line, key=key)
    for failure in log.unexplained.claim(lambda failure: failure in merging and failure.kind == "too-few"):
        message = f"{key} is logged for {count(failure.count, 'checkpoint')}"
        expected = f"expected {failure.file.keys[failure.key or ''].fewest} or more"
        yield MISSING_KEY.found(log.path, f"{message}, {expected}", line=failure.line, key=key)
    for failure in merging:
        if metrics := _lacking_metrics(failure):
            same = [each for each in merging if each.kind == "snippet" and each.line == failure.line]
            log.unexplained.claim(same.__contains__)
            message = f"this checkpoint has no {key} with the metric {listing(metrics)}"
            others = likewise(failure.count - 1, "later checkpoint")
            yield MISSING_FIELD.found(log.path, message + others, line=failure.line, key=key, help="Log each metric.")


def _lacking_metrics(failure: Failure) -> list[str]:
    clause = broken_clause(failure)
    wanted = reading_of(failure).wanted_fields(clause) if clause else None
    return list(wanted[0]) if wanted else []
