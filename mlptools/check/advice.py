"""Written rules that the official checker leaves alone. Waivers are not public, so these only warn."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Finding, Rule
from mlptools.records.record import Record, is_plausible
from mlptools.spec.benchmarks import TENTH_OF_BASE_RATE, benchmark_named
from mlptools.spec.upstream import rcp_entries
from mlptools.text import clip, duration, is_finite, is_number, listing, rounded, show

NEGATIVE_RUN_TIME = Rule(
    "negative-run-time",
    "warning",
    why="The score is run_stop minus run_start, whatever its sign.",
    fix="Stamp both on one machine, in milliseconds, and check any time_ms that you pass.",
    section="§11",
)
TIME_UNIT = Rule(
    "time-unit",
    "warning",
    why="The score takes time_ms for milliseconds, so a clock in another unit makes it wrong a thousandfold.",
    fix="Pass time_ms in milliseconds since 1970, or leave it to the logger.",
    section="§11",
)
EARLY_STOP = Rule(
    "early-stop",
    "warning",
    why="The clock stops only once the target is reached. Offline evaluation, and a run_stop dated back to "
    "the end of the training that reached it, are accepted.",
    fix="Log run_stop after the evaluation that reaches the target.",
    section="§11",
)
LATE_START = Rule(
    "late-start",
    "warning",
    why="The clock must start within 30 minutes of init_start (open division: 4 hours; before round 2.0: 20 "
    "minutes). The official checker times only init_stop.",
    fix="Log run_start right after init_stop.",
    section="§11",
)
ABORTED_RUN = Rule(
    "aborted-run",
    "warning",
    why="The official checker passes and scores an aborted run, while the RCP check counts it as not converged.",
    fix='Log the status "success" when the target is reached.',
    section="§12",
)
UNKNOWN_STATUS = Rule(
    "unknown-status",
    "warning",
    why="The official checker only asks that a status is there. The RCP check reads it.",
    fix='Log "success" or "aborted"; the RCP check counts anything but "success" as not converged.',
    section="§12",
)
NOT_FINITE = Rule(
    "not-finite",
    "warning",
    why="An accuracy or a setting is NaN or infinite, which the official checker lets through.",
    fix="Look for divergence, or for an empty evaluation set.",
)
IMPOSSIBLE_VALUE = Rule(
    "impossible-value",
    "warning",
    why="A size is not a positive whole number, or a rate is negative. Some rules only ask that the key is there.",
    fix="Log the value that the run used.",
)
EVAL_SCHEDULE = Rule(
    "eval-schedule",
    "warning",
    why="The closed division evaluates at fixed sample counts; one batch of slack is allowed. Evaluating "
    "before the first required point is only a note.",
    fix="Follow the schedule that mlptools rules BENCHMARK prints, unless the committee has waived it.",
    section="§9.4",
)
CACHE_NOT_CLEARED = Rule(
    "cache-not-cleared",
    "warning",
    why="Caches must be flushed, or the system restarted, before a run. The official checker takes any value.",
    fix="Flush the page cache and log true; mlptools launch --clear-caches does both.",
    section="§6.1",
)
NO_SEED = Rule(
    "no-seed",
    "warning",
    why="A seed must be logged. A single log passes without one, but a closed submission does not.",
    fix="Log the seed, as a whole number; mlptools.Run does.",
    section="§5.1",
)
FIXED_HYPERPARAMETER = Rule(
    "fixed-hyperparameter",
    "warning",
    why="The closed division fixes some values that the official checker only asks to see.",
    fix="Use the reference's value, unless the committee has waived it.",
    section="§9.1",
)
NO_REFERENCE = Rule(
    "no-reference",
    "warning",
    why="The log passes, but a closed result fails the RCP check if its batch size is above every reference's.",
    fix="Use a smaller batch, or ask the working group for references at this size.",
    section="§13",
)
ERASED_FAILURE = Rule(
    "erased-failure",
    "warning",
    why="The official checker forgets a key's failures when a later rule file names that key. It is a note "
    "when the later file has checks of its own for the key.",
    fix="Mend it anyway: a later mlperf-logging release may fail it.",
)
PLACEHOLDER = Rule(
    "placeholder",
    "note",
    why="The reference code's placeholder is logged as the organisation or platform. Many accepted logs do this.",
    fix="Log your own names.",
)

_OTHER_UNITS = {"seconds": 1e3, "microseconds": 1e-3, "nanoseconds": 1e-6}
_SIZES = ("global_batch_size", "gradient_accumulation_steps", "micro_batch_size", "train_samples", "eval_samples")
_NEVER_NEGATIVE = ("learning_rate", "weight_decay", "warmup_steps", "clip_norm", "epsilon")


def advise(log: ExaminedLog) -> list[Finding]:
    """A key that already has an error draws no advice, and a file of several runs none at all."""
    if log.holds_several_runs:
        return []
    rules = [_run_time, _late_start, _status, _odd_values, _placeholders]
    if not log.is_own_benchmark:
        rules += [_eval_schedule, _cache, _fixed_hyperparameters, _no_reference]
    if log.is_complete:
        rules += [_early_stop, _seed]
    findings = [each for rule in rules for each in rule(log) if not (each.key and log.has_failed(each.key))]
    erased = {finding.key: finding for finding in _erased(log)}
    overlapping = {key for key, finding in erased.items() if finding.severity == "warning"}
    return [finding for finding in findings if finding.key not in overlapping] + list(erased.values())


def _at(rule: Rule, log: ExaminedLog, record: Record, message: str) -> Finding:
    return rule.found(log.path, message, line=record.line, key=clip(record.key))


def _run_time(log: ExaminedLog) -> Iterator[Finding]:
    clock = log.run.clock_records
    for record in clock or ():
        for unit, milliseconds in _OTHER_UNITS.items():
            if is_plausible(record.time_ms * milliseconds):
                message = f"{record.key}'s time_ms is {record.time_ms:.0f}, a date in {unit}, not milliseconds"
                yield _at(TIME_UNIT, log, record, message)
                return
    if clock and not (elapsed := clock[1].time_ms - clock[0].time_ms) >= 0:
        message = f"negative run time: run_stop is stamped {duration(-elapsed)} before run_start"
        yield _at(NEGATIVE_RUN_TIME, log, clock[1], message)


def _early_stop(log: ExaminedLog) -> Iterator[Finding]:
    clock, reached = log.run.clock_records, log.target and log.target.is_real and log.target.reached
    if (
        not clock
        or not reached
        or benchmark_named(log.benchmark).evaluates_offline
        or clock[1].time_ms < clock[0].time_ms
    ):
        return
    stop = clock[1]
    needed = [
        record
        for key in ("block_start", "epoch_start")
        for record in log.records.all(key)
        if stop.line < record.line < reached.line
        or (record.time_ms > stop.time_ms and _trains_towards(record, reached))
    ]
    if needed or (stop.line < reached.line and stop.time_ms < reached.time_ms):
        message = f"the clock stops before the target is reached, on line {reached.line}"
        yield _at(EARLY_STOP, log, stop, message)


def _trains_towards(start: Record, evaluation: Record) -> bool:
    """With asynchronous evaluation, training goes on past the point that turns out to be enough."""
    for unit in ("samples_count", "epoch_num"):
        began, evaluated = start.meta(unit), evaluation.meta(unit)
        if is_number(began) and is_number(evaluated):
            return began < evaluated and start.line < evaluation.line
    return False


def _late_start(log: ExaminedLog) -> Iterator[Finding]:
    start, inits = log.records.first("run_start"), log.records.all("init_start")
    minutes = log.ruleset.open_init_minutes if log.division == "open" else log.ruleset.closed_init_minutes
    if not start or not inits or not is_plausible(start.time_ms) or minutes is None or log.has_failed("init_stop"):
        return
    waited = start.time_ms - min(record.time_ms for record in inits)
    if waited > minutes * 60_000:
        message = f"run_start is {duration(waited)} after init_start, the limit is {duration(minutes * 60_000)}"
        yield _at(LATE_START, log, start, message)


def _status(log: ExaminedLog) -> Iterator[Finding]:
    stop = log.records.first("run_stop")
    if stop is None or (status := stop.meta("status")) == "success":
        return
    if status != "aborted":
        yield _at(UNKNOWN_STATUS, log, stop, f"run_stop's status is {show(status)}, neither success nor aborted")
    elif log.target is None or log.target.reached:
        message = "run_stop's status is aborted, so the RCP check counts this run as not converged"
        yield _at(ABORTED_RUN, log, stop, message)


def _odd_values(log: ExaminedLog) -> Iterator[Finding]:
    ruled = log.ruled_keys
    for key, records in log.records.by_key.items():
        if key.endswith(("_start", "_stop")) or not (key in ruled or key in _SIZES or key.startswith("opt_")):
            continue
        for record in records:
            value = record.value
            is_plainly_fine = (
                type(value) in (float, int) and 0 < value < 1e300 and (type(value) is int or key not in _SIZES)
            )
            if not is_plainly_fine and (finding := _odd_value(log, record)):
                yield finding
                break


def _odd_value(log: ExaminedLog, record: Record) -> Finding | None:
    key, value = record.key, record.value
    if not is_finite(value) and not (value == math.inf and "clip" in key):  # which is how rules spell "no clipping"
        return _at(NOT_FINITE, log, record, f"{clip(key)} is {show(value)}")
    if key in _SIZES and not _is_size(value):
        return _at(IMPOSSIBLE_VALUE, log, record, f"{key} is {show(value)}, expected a positive whole number")
    if is_number(value) and value < 0 and (key == "eval_accuracy" or key.endswith(_NEVER_NEGATIVE)):
        return _at(IMPOSSIBLE_VALUE, log, record, f"{clip(key)} is {show(value)}, expected 0 or more")
    return None


def _is_size(value: object) -> bool:
    return is_number(value) and value > 0 and float(value).is_integer()


def _eval_schedule(log: ExaminedLog) -> Iterator[Finding]:
    schedule, batch = (
        benchmark_named(log.benchmark).schedule_in(log.ruleset, log.division),
        log.records.value("global_batch_size"),
    )
    if schedule is None or not _is_size(batch) or "eval_accuracy" in log.records.thinned:
        return
    if "eval_accuracy" in log.records.last_flaws:
        return  # a gap would only repeat the finding about the lost record
    by_samples: dict[float, Record] = {}
    for record in log.records.all("eval_accuracy"):
        if is_number(samples := record.meta("samples_count")) and 0 < samples < math.inf:
            by_samples.setdefault(samples, record)
    points = sorted(by_samples)
    interval, due = schedule.interval(batch), schedule.first(batch)
    slack = batch if interval > batch else 0
    gaps = [(later - earlier, later) for earlier, later in itertools.pairwise(points)]
    if wrong := [(gap, later) for gap, later in gaps if abs(gap - interval) > slack]:
        gap, occurrences = Counter(gap for gap, _ in wrong).most_common(1)[0]
        where = by_samples[next(later for other, later in wrong if other == gap)]
        if occurrences > len(gaps) / 2:
            message = f"evaluations come every {rounded(gap)} samples, not {rounded(interval)}"
        else:
            message = f"this evaluation comes {rounded(gap)} samples after the last, not {rounded(interval)}"
        yield _at(EVAL_SCHEDULE, log, where, message)
    elif points and schedule.has_fixed_start and abs(points[0] - due) > batch * due / interval:
        message = f"the first evaluation is at {rounded(points[0])} samples, not {rounded(due)}"
        only_unskipped = points[0] < due and points[0] >= interval - batch and schedule.skipped
        first = by_samples[points[0]]
        severity = "note" if only_unskipped else EVAL_SCHEDULE.severity
        yield EVAL_SCHEDULE.found(log.path, message, line=first.line, key=first.key, severity=severity)


def _cache(log: ExaminedLog) -> Iterator[Finding]:
    records = log.records.all("cache_clear") if log.ruleset.requires_cache_flush else []
    denials = [record for record in records if str(record.value).lower() in ("false", "0", "none", "")]
    if denials and (len(denials) == len(records) or any(record.value is not None for record in denials)):
        yield _at(CACHE_NOT_CLEARED, log, denials[0], f"cache_clear is {show(denials[0].value)}, expected true")


def _seed(log: ExaminedLog) -> Iterator[Finding]:
    is_checked = log.division == "closed" and log.ruleset.checks_seeds and not log.is_own_benchmark
    if not (is_checked or log.ruleset.requires_seed) or "seed" in log.records.last_flaws:
        return
    refusal = "; the submission check will refuse this run" if is_checked else ""
    if not log.records.all("seed") and log.has_evaluated:
        yield NO_SEED.found(log.path, f"no seed is logged{refusal}", key="seed")
    for record in log.records.all("seed"):
        try:
            int(record.value)
        except (TypeError, ValueError, OverflowError):
            yield _at(NO_SEED, log, record, f"seed is {show(record.value)}, not a whole number{refusal}")
            return


def _fixed_hyperparameters(log: ExaminedLog) -> Iterator[Finding]:
    if log.division != "closed":
        return
    base_rate = log.records.value("opt_base_learning_rate")
    tenth = base_rate / 10 if is_number(base_rate) and base_rate > 0 else None
    for key, fixed in benchmark_named(log.benchmark).fixed_values.items():
        record, expected = log.records.first(key), tenth if fixed == TENTH_OF_BASE_RATE else fixed
        if record is None or not is_number(expected):
            continue
        if not (is_number(record.value) and math.isclose(record.value, expected, rel_tol=1e-4)):
            why = f", {fixed}" if isinstance(fixed, str) else ""
            yield _at(
                FIXED_HYPERPARAMETER, log, record, f"{key} is {show(record.value)}, expected {rounded(expected)}{why}"
            )


def _no_reference(log: ExaminedLog) -> Iterator[Finding]:
    record = log.records.first("global_batch_size")
    if log.division != "closed" or log.benchmark not in log.ruleset.benchmarks or record is None:
        return
    largest = max(
        (entry.batch_size for entry in rcp_entries(log.ruleset.usage, log.ruleset.version, log.benchmark)),
        default=math.inf,
    )
    if is_number(record.value) and record.value > largest:
        message = f"global_batch_size is {show(record.value)}, but the largest reference is for {largest}"
        yield _at(NO_REFERENCE, log, record, message)


def _erased(log: ExaminedLog) -> Iterator[Finding]:
    by_key = {
        failure.key: (failure, eraser)
        for failure, eraser in reversed(log.outcome.erased)
        if failure.key and failure.kind != "repeated" and not log.has_failed(failure.key)
    }
    for key, (failure, eraser) in by_key.items():
        if failure.kind == "snippet":
            from mlptools.check.explain.wrong_values import explain  # only here, as most logs never need it

            what = explain(log, failure).message
        else:
            what = f"{key} is {'missing' if failure.kind == 'missing' else 'logged with several values'}"
        is_replaced = eraser.keys[key].checks if failure.kind == "snippet" else True
        message = f"{what}; {failure.file.name} fails this, but {eraser.name} erases the failure"
        severity = "note" if is_replaced else ERASED_FAILURE.severity
        if eraser.name != "training_0.6.0/minigo.yaml":  # which replaces the common rules by design
            yield ERASED_FAILURE.found(log.path, message, line=failure.line, key=key, severity=severity)


def _placeholders(log: ExaminedLog) -> Iterator[Finding]:
    records = [log.records.first(key) for key in ("submission_org", "submission_platform")]
    if found := [record for record in records if record and "placeholder" in str(record.value).lower()]:
        message = listing([f"{record.key} is {show(record.value)}" for record in found])
        yield _at(PLACEHOLDER, log, found[0], f"{message}: a placeholder")
