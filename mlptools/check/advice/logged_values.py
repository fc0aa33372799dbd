"""Advice on logged values."""

import math
from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Finding, Remark, advice, at
from mlptools.records.keys import ACCURACY_KEYS
from mlptools.records.record import TRACKED_STATS, Record
from mlptools.runlog.divergence import non_finite_accuracy, non_finite_loss
from mlptools.runlog.losses import LOSS_NAME, loss_in
from mlptools.spec.quantities import SIZES, expected_of_any, has_bounds
from mlptools.spec.written_values import written_values
from mlptools.text import clip, is_finite, is_number, listing, show


@advice(
    "not-finite",
    "warning",
    why="An accuracy, a training loss or a setting is NaN or infinite, which the official checker lets through.",
    fix="Look for divergence, or for an empty evaluation set.",
)
def not_finite(log: ExaminedLog) -> Iterator[Remark]:
    """Find each key's first NaN or infinity. Infinity is how the rules spell "no clipping"."""
    has_recovered = log.target and log.target.is_real and log.target.reached  # as from an overflow in fp16
    if loss := None if has_recovered else non_finite_loss(log.records):
        yield at(loss, f"the training loss is {show(loss_in(loss))}")
    if accuracy := non_finite_accuracy(log.records):
        yield at(accuracy, f"{accuracy.key} is {show(accuracy.value)}")
    for key, records in _values_that_count(log):
        if _is_measured(key) and (loss or accuracy or not log.is_complete):  # a warm-up's must not stop a job
            continue
        odd = (each for each in records if not is_finite(each.value) and not (each.value == math.inf and "clip" in key))
        if record := next(odd, None):
            yield at(record, f"{clip(key)} is {show(record.value)}")


def is_of_divergence(finding: Finding) -> bool:
    """Return whether a finding on a running job says that its accuracy or its training loss is not finite."""
    return finding.rule == not_finite.name and _is_measured(finding.key or "")


def _is_measured(key: str) -> bool:
    return key in (*ACCURACY_KEYS, TRACKED_STATS) or bool(LOSS_NAME.fullmatch(key))


@advice(
    "impossible-value",
    "warning",
    why="A size is not a positive whole number, or a rate is negative. Some rules only ask that the key is there.",
    fix="Log the value that the run used.",
)
def impossible_value(log: ExaminedLog) -> Iterator[Remark]:
    """Find each key's first size that is not a positive whole number, or rate that is negative."""
    for key, records in _values_that_count(log):
        if not has_bounds(key):
            continue
        # Several metrics, or a schedule of rates, may be logged as one value.
        judged = (each for each in records if is_finite(each.value) and (key in SIZES or is_number(each.value)))
        if record := next((each for each in judged if expected_of_any(key, each.value)), None):
            yield at(record, f"{clip(key)} is {show(record.value)}, expected {expected_of_any(key, record.value)}")


def _values_that_count(log: ExaminedLog) -> Iterator[tuple[str, list[Record]]]:
    ruled = log.ruled_keys
    for key, records in log.records.by_key.items():
        if (key in ruled or key in SIZES or key.startswith("opt_")) and not key.endswith(("_start", "_stop")):
            yield key, records


@advice(
    "fixed-hyperparameter",
    "warning",
    why="The closed division fixes some values that the official checker only asks to see, or does not ask for. "
    "An evaluation takes at least as many samples as the reference's (§9.4).",
    fix="Use the reference's value, unless the committee has waived it.",
    section="§9.1",
)
def fixed_hyperparameter(log: ExaminedLog) -> Iterator[Remark]:
    """Find a value other than the one that the closed division fixes."""
    rows = {} if log.is_own_benchmark else written_values(log.benchmark, log.division)
    for key, row in rows.items():
        for record in log.records.all(key):
            if expected := row.expectation(record.value, log.run.settings, log.ruleset):
                yield at(record, f"{key} is {show(record.value)}, expected {expected}")
                break


@advice(
    "no-reference",
    "warning",
    why="The log passes, but a closed result fails the RCP check if its batch size is above every reference's.",
    fix="Use a smaller batch, or ask the working group for references at this size. mlptools score --format rcp "
    "makes them of the reference implementation's runs.",
    section="§13",
)
def no_reference(log: ExaminedLog) -> Iterator[Remark]:
    """Find a batch size above that of every reference convergence point."""
    if log.is_own_benchmark:
        return
    record = log.records.first("global_batch_size")
    if log.division != "closed" or log.benchmark not in log.ruleset.benchmarks or record is None:
        return
    largest = max((entry.batch_size for entry in log.rcps.entries), default=math.inf)
    if is_number(record.value) and record.value > largest:
        message = f"global_batch_size is {show(record.value)}, but the largest reference is for {largest}"
        yield at(record, message)


@advice(
    "placeholder",
    "note",
    why="The reference code's placeholder is logged as the organisation or platform. Many accepted logs do this.",
    fix="Log your own names.",
)
def placeholder(log: ExaminedLog) -> Iterator[Remark]:
    """Find the reference code's placeholders for the organisation and the platform."""
    records = [log.records.first(key) for key in ("submission_org", "submission_platform")]
    if found := [record for record in records if record and "placeholder" in str(record.value).lower()]:
        message = listing([f"{record.key} is {show(record.value)}" for record in found])
        yield at(found[0], f"{message}: a placeholder")
