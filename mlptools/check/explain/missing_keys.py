"""Required keys that are absent, misspelt, or logged too often."""

from collections.abc import Collection, Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Finding, Rule
from mlptools.check.official.requirements import constraints
from mlptools.check.official.rulepass import Failure
from mlptools.records.record import Record
from mlptools.text import clip, listing, show, times

MISSING_KEY = Rule(
    "missing-key",
    "error",
    why="The round's rules require this key. mlptools rules BENCHMARK lists them all.",
    fix="Log it.",
)
MISSPELT_KEY = Rule(
    "misspelt-key",
    "error",
    why="A required key is missing, and a key that no rule knows looks like it.",
    fix="Rename the key. mlptools rules BENCHMARK lists the official spellings.",
)
CONFLICTING_VALUES = Rule(
    "conflicting-values",
    "error",
    why="A key that must be logged once has two values.",
    fix="Log it once, on one rank, with the value that the run used.",
)
REPEATED_KEY = Rule(
    "repeated-key",
    "warning",
    why="A key that must be logged once is repeated with one value. The official checker warns, and fails "
    "under --werror.",
    fix="Log it once, on one rank.",
)


def lookalikes(log: ExaminedLog, absent: Collection[str] | None = None) -> dict[str, Record]:
    """Return, for each missing key that was probably misspelt, the first record under the wrong spelling."""
    if absent is None:
        absent = {key for failure in log.outcome.failures if failure.kind == "missing" for key in failure.keys}
    if not absent:
        return {}
    from mlptools.check.explain.misspellings import misspellings

    unknown_keys = log.records.by_key.keys() - log.ruled_keys
    found = {key: log.records.all(logged)[0] for key, logged in misspellings(absent, unknown_keys).items()}
    if "run_stop" in absent and (stop := stop_by_another_name(log)):
        found["run_stop"] = stop
    return found


def stop_by_another_name(log: ExaminedLog) -> Record | None:
    """Return the record that was probably meant as run_stop, such as run_end, judged by its status metadata."""
    records = (records[0] for key, records in log.records.by_key.items() if key.lower().startswith("run"))
    stops = (each for each in records if each.key != "run_stop" and each.meta("status") in ("success", "aborted"))
    return next(stops, None)


def missing_keys(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a finding for each required key that is absent or misspelt."""
    failures = log.unexplained.claim(lambda failure: failure.kind == "missing")
    alike = lookalikes(log) if failures else {}
    reported: set[str] = set()
    for failure in failures:
        if not reported.isdisjoint(failure.keys):
            continue
        reported.update(failure.keys)
        if key := next((key for key in failure.keys if key in alike), None):
            record = alike[key]
            message = f"{key} is missing; {clip(record.key)} on line {record.line} looks like it"
            yield MISSPELT_KEY.found(log.path, message, line=record.line, key=key)
        else:
            message = f"{listing(failure.keys, 'or')} is missing"
            yield MISSING_KEY.found(log.path, message, key=failure.key, help=_how_to_log(failure))


def _how_to_log(failure: Failure) -> str:
    rule = failure.file.keys[failure.key or ""]
    if rule.key == "cache_clear":
        return "Flush the page cache before the run and log it; mlptools launch --clear-caches does both."
    wanted = "; ".join(constraints(failure.file, rule))
    help = f"{failure.file.name} requires it: {wanted}." if wanted else f"{failure.file.name} requires it."
    return f"{help} The rules that it selects could not be checked." if rule.key in failure.file.queueing_keys else help


def wrong_counts(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a finding for each key that is logged too few times, or more than once where once is required."""
    for failure in log.unexplained.claim(lambda failure: failure.kind in ("too-few", "differing")):
        assert failure.key and failure.record
        key, first = failure.key, log.records.first(failure.key) or failure.record
        if failure.kind == "too-few":
            message = f"{key} is logged {times(failure.count)}, expected {failure.file.keys[key].fewest} or more"
            yield MISSING_KEY.found(log.path, message, line=failure.line, key=key)
        else:
            message = f"{key} is {show(failure.record.value)} here but {show(first.value)} on line {first.line}"
            yield CONFLICTING_VALUES.found(log.path, message, line=failure.line, key=key)
    for failure in log.unexplained.claim(lambda failure: failure.kind == "repeated"):
        message = f"{failure.key} is logged {times(failure.count)}, expected once"
        severity = "error" if log.werror else REPEATED_KEY.severity
        yield REPEATED_KEY.found(log.path, message, line=failure.line, key=failure.key, severity=severity)
