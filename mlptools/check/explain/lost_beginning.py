"""A log that starts in the middle of its run."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Finding, Rule
from mlptools.check.official.rulepass import Failure
from mlptools.records.keys import ACCURACY_KEYS, EVALUATION_KEYS, TIMELINE_KEYS, TRAINING_KEYS
from mlptools.records.record import Record
from mlptools.text import clip, is_number, listing, rounded

LOST_BEGINNING = Rule(
    "lost-beginning",
    "error",
    why="The log starts in the middle of a run, so all that a run logs first is missing. Log rotation does that, "
    "and so do a terminal's scrollback and a log file that is set up late. It is a note where a job that logs too "
    "little would look the same.",
    fix="Put the earlier parts, such as run.log.1, in front of this one. Container runtimes rotate a job's output, "
    "so log to a file of its own (COMPLIANCE_FILE).",
)

_OPENING_KEYS = ("cache_clear", "init_start")


def lost_beginning(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a finding if the log lacks its beginning, and claim the failures for what would have stood there."""
    if not log.is_complete:
        return
    if not _starts_midway(log):
        yield from _doubt(log)
        return
    log.has_lost_beginning = True
    first = _first_record(log)

    def is_symptom(failure: Failure) -> bool:
        if failure.kind in ("missing", "too-few"):
            return failure.key != "run_stop" and (log.run.status is not None or failure.logged_key not in ACCURACY_KEYS)
        return failure.kind == "snippet" and failure.key in (*TRAINING_KEYS, "eval_start", "eval_stop")

    lacks = log.unexplained.claim(is_symptom)
    where = f", at {rounded(samples)} samples" if is_number(samples := first.meta("samples_count")) else ""
    start = f"its first record is {clip(first.key)}{where}"
    if log.records.first("init_stop"):  # then the job may only log too little, and needs to know what
        keys = list(dict.fromkeys(each.key for each in lacks if each.key and each.kind == "missing"))
        message = f"the log's beginning seems to be lost: {start}, and it has no {listing(keys, 'or', len(keys))}"
    else:
        message = f"the log's beginning is lost: {start}"
    yield LOST_BEGINNING.found(log.path, message, line=first.line)


def _doubt(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a note on a log that may be cut among its settings. Its errors stay, as the job may log too little."""
    missing = {each.key for each in log.unexplained if each.kind == "missing"}
    others = missing - {"init_start", *TIMELINE_KEYS, *ACCURACY_KEYS}
    if "init_start" in missing and others and log.records.first("init_stop"):
        message = "the log's beginning may be lost, with the keys that are missing: it has init_stop but no init_start"
        yield LOST_BEGINNING.found(log.path, message, line=_first_record(log).line, severity="note")


def _first_record(log: ExaminedLog) -> Record:
    return min((records[0] for records in log.records.by_key.values()), key=lambda record: record.line)


def _starts_midway(log: ExaminedLog) -> bool:
    """Tell a log that is cut from that of a job which logs too little: it ends something that it never began."""

    def has(*keys: str) -> bool:
        return any(log.records.first(key) or key in log.records.last_flaws for key in keys)

    if has(*_OPENING_KEYS) or not any(each.kind == "missing" and each.key in _OPENING_KEYS for each in log.unexplained):
        return False
    if has("init_stop"):
        return not has("submission_benchmark")
    return not has("run_start") and has(*TRAINING_KEYS, *EVALUATION_KEYS, "run_stop")
