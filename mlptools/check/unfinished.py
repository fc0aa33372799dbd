"""A run that was killed or aborted, and so lacks everything that would have come later."""

from collections.abc import Iterator

from mlptools.check.case import Case
from mlptools.check.facts import DATA_SET_KEYS, EVALUATION_KEYS, TRAINING_KEYS
from mlptools.check.findings import Finding, Rule
from mlptools.check.missing import lookalikes
from mlptools.check.rulepass import Failure
from mlptools.records.files import INTERRUPTED_BY
from mlptools.records.record import Record
from mlptools.text import clip, rounded

UNFINISHED_RUN = Rule(
    "unfinished-run",
    "error",
    why="The run was killed, crashed or is still going, so everything that comes later in a run is missing.",
    fix="See why the job ended (time limit, memory, a failed rank). Use --follow on a running job.",
)

_AFTER_SOME_TRAINING = ("block_stop", "epoch_stop", *EVALUATION_KEYS)


def unfinished_run(case: Case) -> Iterator[Finding]:
    stop, last = case.facts.first("run_stop"), case.facts.last
    if last is None or not case.is_complete:
        return
    if stop is None:
        lacks_stop = any(each.kind == "missing" and each.key == "run_stop" for each in case.unexplained)
        if lacks_stop and not _is_stop_hidden(case):
            _claim_what_comes_later(case)
            yield _ends_early(case, last)
    elif stop.meta("status") == "aborted" and not case.facts.first("eval_accuracy") and _claim_what_comes_later(case):
        reason = stop.meta(INTERRUPTED_BY)
        by = f" by {clip(reason)}" if isinstance(reason, str) else ""
        when = "before its first evaluation" if _has_started(case) else "before the clock started"
        yield UNFINISHED_RUN.found(case.path, f"the run was aborted{by} {when}", line=stop.line, key="run_stop")


def _has_started(case: Case) -> bool:
    return any(map(case.facts.first, ("run_start", *TRAINING_KEYS, *EVALUATION_KEYS)))


def _claim_what_comes_later(case: Case) -> list[Failure]:
    if not _has_started(case):
        return case.claim(lambda failure: failure.record is None or failure.kind == "too-few")
    to_come = {"run_stop", *_AFTER_SOME_TRAINING, *([case.target.key] if case.target else [])}
    if not any(map(case.facts.first, _AFTER_SOME_TRAINING)):
        to_come |= {*TRAINING_KEYS, *DATA_SET_KEYS}
    return case.claim(lambda failure: failure.kind in ("missing", "too-few", "target") and failure.key in to_come)


def _ends_early(case: Case, last: Record) -> Finding:
    line, how, help = last.line, f"its last record is {clip(last.key)}", None
    flaw = max(case.facts.last_flaws.values(), key=lambda flaw: flaw.line, default=None)
    if flaw and flaw.kind == "cut" and flaw.line > last.line and case.facts.flaw_counts["cut"] == 1:
        line, how = flaw.line, "its last record is cut short"
    if case.target and case.target.reached and case.target.is_real:
        how = "the target was reached"
        help = "Log run_stop, with a status, as soon as the target is reached."
    elif case.target and (best := case.best):
        how += f"; best {case.target.key} {rounded(case.target.metrics(best))}, target {case.target.words}"
    return UNFINISHED_RUN.found(case.path, f"the log ends before run_stop: {how}", line=line, key="run_stop", help=help)


def _is_stop_hidden(case: Case) -> bool:
    """run_stop was logged, but damaged or under another name."""
    damaged = case.facts.last_flaws.get("run_stop")
    return (damaged is not None and damaged.kind != "cut") or "run_stop" in lookalikes(case)
