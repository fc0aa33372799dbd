"""Advice on when the clock starts and stops."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, advice, at
from mlptools.records.record import Record, is_plausible
from mlptools.spec.benchmarks import benchmark_named
from mlptools.text import duration, is_number

_OTHER_UNITS = {"seconds": 1e3, "microseconds": 1e-3, "nanoseconds": 1e-6}
_LEAST_DELAY_MS = 10_000
_LEAST_DELAY_SHARE = 0.01  # of the time to train
_SERIOUS_DELAY_SHARE = 0.05  # asynchronous evaluation, which lets a last block finish, stays below it


@advice(
    "time-unit",
    "warning",
    why="The score takes time_ms for milliseconds, so a clock in another unit makes it wrong a thousandfold.",
    fix="Pass time_ms in milliseconds since 1970, or leave it to the logger.",
    section="§11",
)
def time_unit(log: ExaminedLog) -> Iterator[Remark]:
    """Find a run_start or run_stop whose time is a date in another unit than milliseconds."""
    for record in log.run.clock_records or ():
        if unit := _other_unit(record):
            yield at(record, f"{record.key}'s time_ms is {record.time_ms:.0f}, a date in {unit}, not milliseconds")
            return


def _other_unit(record: Record) -> str | None:
    return next((unit for unit, size in _OTHER_UNITS.items() if is_plausible(record.time_ms * size)), None)


@advice(
    "negative-run-time",
    "warning",
    why="The score is run_stop minus run_start, whatever its sign.",
    fix="Stamp both on one machine, in milliseconds, and check any time_ms that you pass.",
    section="§11",
)
def negative_run_time(log: ExaminedLog) -> Iterator[Remark]:
    """Find a run_stop that is stamped before run_start, unless their units explain that."""
    clock = log.run.clock_records
    if clock and not any(map(_other_unit, clock)) and not (elapsed := clock[1].time_ms - clock[0].time_ms) >= 0:
        yield at(clock[1], f"negative run time: run_stop is stamped {duration(-elapsed)} before run_start")


@advice(
    "late-start",
    "warning",
    why="The clock must start within 30 minutes of init_start (open division: 4 hours; before round 2.0: 20 "
    "minutes). The official checker times only init_stop.",
    fix="Log run_start right after init_stop.",
    section="§11",
)
def late_start(log: ExaminedLog) -> Iterator[Remark]:
    """Find a clock that starts too long after the first init_start."""
    start, inits = log.records.first("run_start"), log.records.all("init_start")
    minutes = log.ruleset.open_init_minutes if log.division == "open" else log.ruleset.closed_init_minutes
    if not start or not inits or not is_plausible(start.time_ms) or minutes is None or log.has_failed("init_stop"):
        return
    waited = start.time_ms - min(record.time_ms for record in inits)
    if waited > minutes * 60_000:
        message = f"run_start is {duration(waited)} after init_start, the limit is {duration(minutes * 60_000)}"
        yield at(start, message)


@advice(
    "early-stop",
    "warning",
    why="The clock stops only once the target is reached. Offline evaluation, and a run_stop dated back to "
    "the end of the training that reached it, are accepted.",
    fix="Log run_stop after the evaluation that reaches the target.",
    section="§11",
)
def early_stop(log: ExaminedLog) -> Iterator[Remark]:
    """Find a clock that stops before the training that reached the target."""
    if not log.is_complete:
        return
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
        yield at(stop, message)


def _trains_towards(start: Record, evaluation: Record) -> bool:
    """Return whether a block begins short of an evaluation's progress. Asynchronous runs train on past it."""
    for unit in ("samples_count", "epoch_num"):
        began, evaluated = start.meta(unit), evaluation.meta(unit)
        if is_number(began) and is_number(evaluated):
            return began < evaluated and start.line < evaluation.line
    return False


@advice(
    "late-stop",
    "warning",
    why="The clock may stop as soon as the target is reached, and whatever follows only adds to the score. A delay "
    "under 5% of the run is a note. One under 1% or 10 seconds is left alone, and so is offline evaluation.",
    fix="Log run_stop right after the first evaluation that reaches the target, before saving or cleaning up.",
    section="§11",
)
def late_stop(log: ExaminedLog) -> Iterator[Remark]:
    """Find a clock that runs on after the target is reached."""
    clock, reached = log.run.clock_records, log.target and log.target.is_real and log.target.reached
    if not clock or not reached or log.holds_several_runs or benchmark_named(log.benchmark).evaluates_offline:
        return
    start, stop = clock
    if not all(is_plausible(each.time_ms) for each in (start, reached, stop)) or reached.time_ms <= start.time_ms:
        return
    delay, whole = stop.time_ms - reached.time_ms, stop.time_ms - start.time_ms
    if delay > max(_LEAST_DELAY_MS, _LEAST_DELAY_SHARE * whole):
        message = f"the target was reached {duration(delay)} before run_stop, on line {reached.line}"
        message += f"; that is {delay / whole:.0%} of the time to train"
        yield Remark(message, stop.line, stop.key, severity=None if delay >= _SERIOUS_DELAY_SHARE * whole else "note")
