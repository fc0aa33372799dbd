"""A run that was killed or aborted, and so lacks everything that would have come later."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.explain.missing_keys import lookalikes
from mlptools.check.findings import Finding, Rule
from mlptools.check.official.rulepass import Failure
from mlptools.records.keys import DATA_SET_KEYS, EVALUATION_KEYS, INTERRUPTED_BY, TRAINING_KEYS
from mlptools.records.record import Record
from mlptools.spec.benchmarks import benchmark_named
from mlptools.text import clip, listing, rounded

UNFINISHED_RUN = Rule(
    "unfinished-run",
    "error",
    why="The run was killed, crashed or is still going, so everything that comes later in a run is missing.",
    fix="See why the job ended (time limit, memory, a failed rank). Use --follow on a running job.",
)

_TIMELINE_KEYS = ("run_stop", *TRAINING_KEYS, *EVALUATION_KEYS, *DATA_SET_KEYS)


def unfinished_run(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a finding if the run was cut short, and claim the failures for what it never came to log."""
    stop, last = log.records.first("run_stop"), log.records.last
    if last is None or not log.is_complete:
        return
    if stop is None:
        lacks_stop = any(each.kind == "missing" and each.key == "run_stop" for each in log.unexplained)
        if lacks_stop and not _is_stop_hidden(log):
            yield _ends_early(log, last, _claim_what_comes_later(log))
    elif stop.meta("status") == "aborted" and _was_cut_short(log, stop) and (lacks := _claim_what_comes_later(log)):
        reason = stop.meta(INTERRUPTED_BY)
        message = f"the run was aborted by {clip(reason)}" if isinstance(reason, str) else "the run was aborted"
        if not log.has_evaluated:
            message += " before its first evaluation" if _has_started(log) else " before the clock started"
        message += _how_far(log) + _not_logged(log, lacks)
        yield UNFINISHED_RUN.found(log.path, message, line=stop.line, key="run_stop")


def _was_cut_short(log: ExaminedLog, stop: Record) -> bool:
    """Tell an interrupted run from one that gave up at its last epoch, and so has only missed the target."""
    left_open = any(
        each.kind in ("missing", "too-few") and each.logged_key in _TIMELINE_KEYS for each in log.unexplained
    )
    is_unconverged = log.target is None or not log.target.reached
    return stop.meta(INTERRUPTED_BY) is not None or not log.has_evaluated or (left_open and is_unconverged)


def _has_started(log: ExaminedLog) -> bool:
    return any(map(log.records.first, ("run_start", *TRAINING_KEYS, *EVALUATION_KEYS)))


def _claim_what_comes_later(log: ExaminedLog) -> list[Failure]:
    """Claim the failures that later records might have prevented. A damaged or misspelt key is not among them."""
    if not _has_started(log):
        return log.unexplained.claim(lambda failure: failure.record is None or failure.kind == "too-few")
    hidden = {key for key, flaw in log.records.last_flaws.items() if flaw.kind != "cut"} | lookalikes(log).keys()
    return log.unexplained.claim(
        lambda failure: failure.kind in ("missing", "too-few", "target") and failure.key not in hidden
    )


def _not_logged(log: ExaminedLog, lacks: list[Failure]) -> str:
    """Return words that list the missing settings, which most runs log before the clock starts, or ""."""
    expected_later = (*_TIMELINE_KEYS, log.target and log.target.key)
    keys = [each.key for each in lacks if each.kind == "missing" and each.key and each.logged_key not in expected_later]
    return f"; not logged by then: {listing(list(dict.fromkeys(keys)))}" if keys and _has_started(log) else ""


def _how_far(log: ExaminedLog) -> str:
    if log.target is None or (best := log.best) is None:
        return ""
    return f"; best {log.target.key} {rounded(log.target.metrics(best))}, target {log.target.words}"


def _ends_early(log: ExaminedLog, last: Record, lacks: list[Failure]) -> Finding:
    line, how, help = last.line, f"its last record is {clip(last.key)}", None
    flaw = max(log.records.last_flaws.values(), key=lambda flaw: flaw.line, default=None)
    if flaw and flaw.kind == "cut" and flaw.line > last.line and log.records.flaw_counts["cut"] == 1:
        line, how = flaw.line, "its last record is cut short"
    if log.target and log.target.reached and log.target.is_real:
        how = "the target was reached"
        help = "Log run_stop, with a status, as soon as the target is reached."
    else:
        how += _how_far(log)
    if log.run.is_suspended or (benchmark_named(log.benchmark).evaluates_offline and log.records.first("block_stop")):
        first = "Log" if help else "Evaluate its checkpoints, as Run.resume() can, and log"
        help = f"{first} run_stop, dated back to the end of the training that reached the target."
    message = f"the log ends before run_stop: {how}{_not_logged(log, lacks)}"
    return UNFINISHED_RUN.found(log.path, message, line=line, key="run_stop", help=help)


def _is_stop_hidden(log: ExaminedLog) -> bool:
    """Return whether run_stop was logged, but damaged or under another name."""
    damaged = log.records.last_flaws.get("run_stop")
    return (damaged is not None and damaged.kind != "cut") or "run_stop" in lookalikes(log)
