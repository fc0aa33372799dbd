"""Logs that hold everything more than once: a second run, or a copy from every rank."""

import itertools
from collections import Counter
from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.explain.key_order import misordered
from mlptools.check.findings import Finding, Rule, Severity
from mlptools.check.official.rule_phrases import state_read, writers
from mlptools.check.official.rulepass import Failure
from mlptools.records.keys import CLOCK_KEYS, TIMELINE_KEYS
from mlptools.records.record import Record
from mlptools.text import listing, times

SECOND_RUN = Rule(
    "second-run",
    "error",
    why="mllog appends, so a restarted job leaves two runs in one file. A result file holds one.",
    fix="Split the file at that line. Give each run a new file; mlptools.Run keeps the earlier one aside.",
)
EVERY_RANK_LOGS = Rule(
    "every-rank-logs",
    "warning",
    why="The official checker tolerates identical repeats. They are an error when the copies interleave, "
    "or under --werror.",
    fix="Log in one place and on rank 0 only, as ssd_print does. Call mllog.config(filename=...) only once.",
)

_RESTART_GAP_MS = 60_000
_PROCESS_START_MS = 10_000


def second_run(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a finding if a second run begins in the file, and claim the failures that it causes."""
    line = _restart_after_init(log) or _restart_during_init(log)
    if line is None:
        return
    log.holds_several_runs = True

    def is_symptom(failure: Failure) -> bool:
        if failure.kind == "snippet" and failure.key != "init_stop":
            return failure.record is None or failure.record.line >= line
        return (failure.line or 0) >= line

    severity = _severity(log, log.unexplained.claim(is_symptom))
    starts, help = log.records.all("run_start"), None
    if len(starts) > 1 and abs(starts[-1].time_ms - starts[0].time_ms) < _PROCESS_START_MS:
        help = "It starts when the first does, so it is a copy, or another rank's log. Keep rank 0's alone."
    yield SECOND_RUN.found(log.path, f"a second run begins on line {line}", line=line, help=help, severity=severity)


def _restart_after_init(log: ExaminedLog) -> int | None:
    """Return the line on which a second run begins after the first was initialised, if one does."""
    recorded = log.records
    if len(recorded.all("init_start")) < 2 and len(recorded.all("run_start")) < 2:
        return None
    timeline = recorded.in_order(*TIMELINE_KEYS)
    clock = [record for record in timeline if record.key in CLOCK_KEYS]
    first_end = next((record for record in timeline if record.key != "init_start"), None)
    if first_end is None:
        return None
    stopped = next((record.line for record in clock if record.key == "run_stop"), None)
    for index, record in enumerate(clock):
        if record.key not in ("init_start", "run_start") or record.line <= first_end.line:
            continue
        earlier = [other for other in timeline if other.line < record.line and other.key != "init_start"]
        if stopped and record.line > stopped:
            return _opening_line(log, record, after=max(r.line for r in earlier if r.key != "init_stop"))
        if record.key == "init_start":
            is_restart = _is_restart(record, earlier, clock[index:])
            return _opening_line(log, record, after=earlier[-1].line) if is_restart else None
    return None


def _is_restart(init_start: Record, earlier: list[Record], later: list[Record]) -> bool:
    """Tell a new run's init_start from a slow rank's, which comes at about the same time, and before any training."""
    has_trained = any(record.key not in CLOCK_KEYS for record in earlier)
    is_later = init_start.time_ms - earlier[0].time_ms > _RESTART_GAP_MS
    goes_on_with = next((record.key for record in later if record.key != "init_start"), None)
    return (has_trained or is_later) and goes_on_with != "run_stop"


def _opening_line(log: ExaminedLog, restart: Record, after: int) -> int:
    """Return the restarted run's first line, as some of its settings may come ahead of its init_start."""
    began = log.records.first("run_start") or restart
    opening_keys = [key for key, records in log.records.by_key.items() if records[0].line < began.line]
    lines = (record.line for record in log.records.in_order(*opening_keys) if after < record.line < restart.line)
    return next(lines, restart.line)


def _restart_during_init(log: ExaminedLog) -> int | None:
    """Return the line on which the real run begins, if an attempt before it died during initialisation."""
    recorded, again = log.records, {each.key for each in log.unexplained if each.kind in ("repeated", "differing")}
    if not again or len(recorded.all("init_stop")) > 1:
        return None
    end = next(iter(recorded.in_order("init_stop", "run_start")), None) or recorded.last
    opening = [record for record in recorded.in_order(*recorded.by_key) if end and record.line <= end.line]
    earlier: set[str] = set()
    for before, after in itertools.pairwise(opening):
        earlier.add(before.key)
        # Ranks that all log their settings do so at about one time; a new process takes a while to start.
        if after.time_ms - before.time_ms > _PROCESS_START_MS and "init_start" in earlier and earlier & again:
            to_repeat = earlier & {*again, "init_start"}
            if all(recorded.all(key)[-1].line >= after.line for key in to_repeat):
                return after.line
    return None


def every_rank_logs(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a finding if several keys are repeated as when every rank logs, and claim those repeats."""
    repeats = [failure for failure in log.unexplained if failure.kind in ("repeated", "differing")]
    if len({failure.key for failure in repeats}) < 3:
        return
    copies = Counter(failure.count for failure in repeats).most_common(1)[0][0]

    def is_symptom(failure: Failure) -> bool:
        if failure.kind != "snippet" or len(log.records.all("init_stop")) < 2:
            return failure.kind == "repeated"
        order = misordered(failure)
        is_interleaved = order is not None and order[0] == failure.key
        return is_interleaved or _is_thrown_off_by_copies(failure)

    claimed = log.unexplained.claim(is_symptom)
    if not claimed:
        return
    once_only = {key for each in log.outcome.passes for key, rule in each.file.keys.items() if rule.only_once}
    keys = list(dict.fromkeys(failure.key or "" for failure in repeats))
    if once_only & log.records.by_key.keys() <= set(keys) or not log.is_complete:
        message = f"every record appears {times(copies)}"
    else:
        message = f"{listing(keys, most=3)} appear {times(copies)}"
    if any(failure.kind == "snippet" for failure in claimed):
        message += ", and the copies break the rules"
    line = min(failure.line or 0 for failure in repeats)
    yield EVERY_RANK_LOGS.found(log.path, message, line=line, severity=_severity(log, claimed))


def _is_thrown_off_by_copies(failure: Failure) -> bool:
    """Return whether a failed rule reads a list or counter that each copy of a record changes again."""
    read = state_read(failure.snippet.source) if failure.snippet else []
    keys = {key for variable in read for key in writers(failure.file, variable)}
    return bool(keys) and (failure.record is None or failure.key in keys)


def _severity(log: ExaminedLog, claimed: list[Failure]) -> Severity:
    return "error" if any(map(log.fails, claimed)) else "warning"
