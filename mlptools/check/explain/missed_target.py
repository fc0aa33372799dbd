"""Explain a run that did not reach its quality target."""

import itertools
from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.explain.key_order import reading_of
from mlptools.check.findings import Finding, Rule
from mlptools.check.official.rule_phrases import parse
from mlptools.check.official.rulepass import Failure
from mlptools.check.official.target import Target, target_of
from mlptools.records.record import Record
from mlptools.text import is_finite, is_number, listing, rounded, show

TARGET_MISSED = Rule(
    "target-missed",
    "error",
    why="No evaluation reached the benchmark's quality target.",
    fix="Train until the target is reached. A result may hold one such run (four for unet3d).",
)
_LOOK_FOR_DIVERGENCE = "Look for divergence, or for an empty evaluation set."
_OF_A_PIPELINE = (
    "If the job has a pipeline, only its last stage has this value, and the log may hold another rank's stand-in. "
    "Log the last stage's; with Run, the other ranks call run.accuracy(None)."
)
_ONLY_A_RANGE = (
    "This rule file bounds the metric's range and sets no target. If the metric is a loss that cannot lie in "
    "that range, the rule is at fault: ask the working group."
)


def missed_targets(log: ExaminedLog) -> Iterator[Finding]:
    """Yield a finding for each target that was missed, with the best value and how far short it fell."""
    for failure in log.unexplained.claim(lambda failure: failure.kind == "target"):
        assert failure.key and failure.snippet
        rule_pass = next(each for each in log.outcome.passes if each.file is failure.file)
        target = target_of(rule_pass, failure.key, failure.snippet)
        records = log.records.all(target.key)
        best, diverged = target.best(records), _divergence(records)
        if best is None and any(other.snippet is failure.snippet for other in log.unexplained):
            continue  # no value could be compared, which is the finding
        if diverged and diverged is records[0]:
            message = f"{target.key} is {show(diverged.value)} from the first evaluation on, target {target.words}"
            yield TARGET_MISSED.found(log.path, message, line=diverged.line, key=target.key, help=_LOOK_FOR_DIVERGENCE)
            continue
        best = best or (target.derived or records)[-1]
        message, help = _how_far_short(target, best, failure)
        if _looks_like_stand_in(log, target, records):
            help = _OF_A_PIPELINE
        if diverged:
            message += f"; it is {show(diverged.value)} from line {diverged.line} on"
        yield TARGET_MISSED.found(log.path, message, line=best.line, key=target.key, help=help)


def _how_far_short(target: Target, best: Record, failure: Failure) -> tuple[str, str | None]:
    """Return the message about the best evaluation, and its help if the rule's own does not fit."""
    assert failure.snippet
    found, help = target.metrics(best), None if target.is_real or not target.bounds else _ONLY_A_RANGE
    looks_reached = any(rounded(found) == rounded(bound.limit) for bound in target.bounds)
    message = f"best {target.key} {show(found) if looks_reached else rounded(found)}, target {target.words}"
    gaps = [
        (bound, bound.shortfall(metric)) for bound in target.bounds if (metric := bound.metric(best.value)) is not None
    ]
    if missed := [f"{gap:.3g} in {bound.part}" if bound.part else f"{gap:.3g}" for bound, gap in gaps if gap > 0]:
        message += f": missed by {listing(missed)}"
    elif gaps:
        help = "If it is a percentage, log the fraction."
        reading = reading_of(Failure("snippet", failure.file, failure.key, best, state=failure.state))
        message += (
            f", but the rule also wants {reading.expectation(reading.broken_clause(parse(failure.snippet.source)))}"
        )
    return message, help


def _looks_like_stand_in(log: ExaminedLog, target: Target, records: list[Record]) -> bool:
    """Tell whether no evaluation has measured anything: none is above 0, or those of a pipeline never change."""
    values = [each.value for each in records]
    if not (values and target.is_real and all(map(is_number, values))):
        return False
    stages = log.run.settings.get("pipeline_parallelism")
    is_pipeline = is_number(stages) and stages > 1
    if max(values) <= 0:
        return is_pipeline or not target.bounds[0].higher_is_better  # an accuracy may truly be 0, but no loss
    return is_pipeline and len(values) > 1 and len(set(values)) == 1


def _divergence(records: list[Record]) -> Record | None:
    """Return the first evaluation of those at the end that are NaN or infinite, if there are any."""
    last_ones = itertools.takewhile(lambda each: not is_finite(each.value), reversed(records))
    return min(last_ones, key=lambda record: record.line, default=None)
