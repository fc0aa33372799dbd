"""Advice on a failing log that was probably written for an earlier round than its date points to."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, advice
from mlptools.check.official.engine import Engine
from mlptools.spec import rounds
from mlptools.spec.rounds import Round


@advice(
    "earlier-round",
    "note",
    why="The round was inferred, and the log breaks only rules that an earlier round does not have. Its code, or "
    "the run itself, may be that round's.",
    fix="Name the round that the run is for with --ruleset.",
)
def earlier_round(log: ExaminedLog) -> Iterator[Remark]:
    """Find a failing log that passes the rules of the round before, or those of the round of its own date."""
    failed = {failure.logged_key for failure in log.outcome.failures if log.fails(failure)}
    if not (failed and log.is_complete) or log.is_round_chosen or log.is_own_benchmark:
        return
    if log.records.has_unreadable or not failed.isdisjoint(log.records.thinned):
        return  # the records that are kept would not show the fault
    having = [each for each in rounds.rounds_with(log.benchmark or "") if each.is_legacy == log.ruleset.is_legacy]
    if log.ruleset not in having[1:] or log.run.status is None:
        return
    previous = having[having.index(log.ruleset) - 1]
    dated = rounds.choose(None, None, [log.benchmark or ""], log.run.date_ms, log.ruleset.is_legacy).ruleset
    candidates = [previous] if dated.is_at_least(previous.version) else [dated, previous]
    if meant := next((each for each in candidates if _was_written_for(log, each)), None):
        now, then = log.ruleset.version, meant.version
        new = f"new in {now}" if meant == previous else f"new since {then}"
        message = f"every error comes from a rule that is {new}: was --ruleset {then} meant? The log passes there"
        yield Remark(
            message, help=f"Name the round with --ruleset. To be submitted to {now}, the run must meet its rules."
        )


def _was_written_for(log: ExaminedLog, ruleset: Round) -> bool:
    """Return whether a log passes a round, unless its only fault is a wrong value for a key that came later."""
    engine = Engine(ruleset)
    engine.feed(log.records.in_order(*log.records.by_key))
    outcome = engine.finish()
    required = {key for each in outcome.passes for key, rule in each.file.keys.items() if rule.is_required}
    knows_later_keys = all(each.record and each.key not in required for each in log.outcome.failures if log.fails(each))
    return not (knows_later_keys or any(map(log.fails, outcome.failures)))
