"""Check a run before its clock starts, and follow it to its end."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from mlptools.check.advice.settings_to_come import settings_to_come
from mlptools.check.advice.unfinished_runs import outlook_of
from mlptools.check.explain.damaged_records import wide_encoding
from mlptools.check.explain.missing_keys import stop_by_another_name
from mlptools.check.findings import Finding
from mlptools.check.forecast.silence import SilenceWatch
from mlptools.check.log import LogChecker, LogResult
from mlptools.check.options import CheckOptions
from mlptools.check.outlook import Forecast, Pace
from mlptools.records.follow import Pause, follow_blocks
from mlptools.records.reader import BLOCK_BYTES

_LINGER_SECONDS = 1.0  # for the records that close a run right after run_stop


class Progress(Struct, frozen=True):
    """How near a running job's evaluations have come to the target."""

    key: str
    latest: Any
    best: Any
    target: str
    samples: Any
    fraction: float | None  # of the way from the first evaluation to the target


class Outlook(Struct, frozen=True):
    """A running job's pace and forecast, once it has made further progress."""

    pace: Pace
    forecast: Forecast | None


def newer_outlook(checker: LogChecker, shown: Outlook | None) -> Outlook | None:
    """Return the outlook as of the last `so_far`, unless it is for the same progress as the one that was shown."""
    pace, forecast = outlook_of(checker.examined) if checker.examined else (None, None)
    return Outlook(pace, forecast) if pace and not (shown and shown.pace.progress == pace.progress) else None


def check_before_start(path: str, contents: bytes, options: CheckOptions) -> list[Finding]:
    """Return the failures that no later record can undo, and the required settings that are still missing."""
    checker = LogChecker(path, options)
    checker.feed(contents)
    return checker.so_far() + _settings_to_come(checker, is_advisory=False)


def follow(
    path: str, options: CheckOptions, stops: Callable[[Finding], bool]
) -> Iterator[Finding | Progress | Outlook | Pause | LogResult]:
    """Yield each finding once, as it becomes certain, and the result last. A finding that `stops` ends it early."""
    checker = LogChecker(path, options)
    reported: set[tuple[str, str | None, str]] = set()
    progress, last_record, stopped_at = None, None, None
    outlook, silence = None, SilenceWatch(path)

    def unreported(findings: list[Finding]) -> Iterator[Finding]:
        for finding in findings:
            if (identity := (finding.rule, finding.key, finding.severity)) not in reported:
                reported.add(identity)
                yield finding

    for event in follow_blocks(path):
        if isinstance(event, bytes):
            checker.feed(event)
        elif event is Pause.REPLACED:
            checker, progress, outlook, stopped_at = LogChecker(path, options), None, None, None
            reported.clear()
            yield event
        elif event is Pause.ABSENT:
            yield event

        recorded = checker.records
        if (seen := (recorded.last, recorded.flaw_counts.total())) != last_record:
            last_record = seen
            findings = checker.so_far()
            yield from unreported(findings)
            if any(map(stops, findings)):
                if recorded.first("run_stop"):
                    break
                yield checker.result(findings, fails=True)
                return
            if _has_stopped(checker):
                stopped_at = time.monotonic()
            elif recorded.first("run_start"):
                yield from unreported(_settings_to_come(checker, is_advisory=True))
            if (latest := _progress(checker)) and latest != progress:
                yield (progress := latest)
            if not stopped_at and (newer := newer_outlook(checker, outlook)):
                yield (outlook := newer)
        elif not stopped_at and event is Pause.IDLE and _will_have_no_more(checker):
            stopped_at = time.monotonic()
        elif stopped_at and time.monotonic() - stopped_at > _LINGER_SECONDS and _has_caught_up(event):
            break
        if not stopped_at and (hang := silence.warning(recorded)):
            yield hang
            if stops(hang):
                yield checker.result([*checker.so_far(), hang], fails=True)
                return
    result = checker.finish()
    yield from unreported(result.findings)
    yield result


def _has_stopped(checker: LogChecker) -> bool:
    recorded, log = checker.records, checker.examined
    return bool(recorded.first("run_stop") or "run_stop" in recorded.last_flaws or (log and stop_by_another_name(log)))


def _will_have_no_more(checker: LogChecker) -> bool:
    """Return whether waiting is useless: run_stop lacks only its newline, or the file is UTF-16 or UTF-32."""
    if checker.records.last is None and wide_encoding(checker.scanner.head):
        return True
    return any(record.key == "run_stop" for record in checker.scanner.unfinished_records())


def _has_caught_up(event: bytes | Pause) -> bool:
    return not isinstance(event, bytes) or len(event) < BLOCK_BYTES


def _settings_to_come(checker: LogChecker, is_advisory: bool) -> list[Finding]:
    assert checker.examined
    return settings_to_come(checker.examined, checker.still_missing(), is_advisory)


def _progress(checker: LogChecker) -> Progress | None:
    log = checker.examined
    if log is None or log.target is None or (best := log.best) is None:
        return None
    target, records = log.target, checker.records.all(log.target.key)
    fraction = None
    if target.is_real:
        bound = target.bounds[0]
        start, now = bound.metric(records[0].value), bound.metric(best.value)
        if start is not None and now is not None and bound.shortfall(start) > 0:
            fraction = min(1.0, 1 - bound.shortfall(now) / bound.shortfall(start))
    latest = records[-1]
    metrics = target.metrics(latest), target.metrics(best)
    return Progress(target.key, *metrics, target.words, latest.meta("samples_count"), fraction)
