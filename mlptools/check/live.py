"""Check a run before its clock starts, and follow it to its end."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from msgspec import Struct

from mlptools.check.advice.settings_to_come import settings_to_come
from mlptools.check.advice.unfinished_runs import forecast_of
from mlptools.check.explain.damaged_records import wide_encoding
from mlptools.check.explain.missing_keys import stop_by_another_name
from mlptools.check.findings import Finding
from mlptools.check.log import LogChecker, LogResult
from mlptools.check.options import CheckOptions
from mlptools.check.pace import Forecast, Pace
from mlptools.check.silence import SilenceWatch
from mlptools.records.follow import Pause, follow_blocks
from mlptools.records.reader import BLOCK_BYTES

_Checker = TypeVar("_Checker", bound=LogChecker)
_POLL_SECONDS = 0.1
_FORECAST_SECONDS = 60  # between two forecasts, unless an evaluation comes sooner
_LINGER_SECONDS = 1.0  # for the records that close a run right after run_stop


class Progress(Struct, frozen=True):
    """How near a running job's evaluations have come to the target."""

    key: str
    latest: Any
    best: Any
    target: str
    samples: Any
    fraction: float | None  # of the way from the first evaluation to the target


class ForecastUpdate(Struct, frozen=True):
    """A running job's pace and forecast, once it has made further progress."""

    pace: Pace
    forecast: Forecast | None


News = Finding | Progress | ForecastUpdate | Pause


def findings_before_start(checker: LogChecker, is_logged_elsewhere: Callable[[str], bool]) -> list[Finding]:
    """Return the failures that no later record can undo, and the required settings that are still missing."""
    return checker.so_far() + _settings_to_come(checker, is_advisory=False, is_logged_elsewhere=is_logged_elsewhere)


class LiveCheck(Generic[_Checker]):
    """Checks a log while it is being written, and from its start again if it is replaced."""

    def __init__(self, path: str, new_checker: Callable[[], _Checker], timeout: float = 0.0) -> None:
        self._new_checker, self._silence = new_checker, SilenceWatch(path)
        self._blocks = follow_blocks(path, timeout)
        self._is_closed = False  # a pipe whose writer has gone
        self._is_idle = self._has_caught_up = False
        self._stopped_at: float | None = None
        self._start()

    def poll(self) -> list[News]:
        """Read what is new, and return each finding once as it becomes certain, with any progress."""
        checker_before, state_before = self.checker, self._state()
        news = self._read(time.monotonic() + _POLL_SECONDS)
        if self.checker is not checker_before or self._state() != state_before:
            news += self._on_new_records()
        elif not self._stopped_at and self._is_idle and _will_have_no_more(self.checker):
            self._stopped_at = time.monotonic()
        if not self._stopped_at and (hang := self._silence.warning(self.checker.records)):
            news.append(hang)
        return news

    @property
    def is_over(self) -> bool:
        """Whether the log has ended, or its run has, with time for the records that close it."""
        has_lingered = self._stopped_at and time.monotonic() - self._stopped_at > _LINGER_SECONDS
        return self._is_closed or bool(has_lingered and self._has_caught_up)

    def read_the_rest(self) -> None:
        """Give the checker all that the log holds, without looking at it."""
        self._read(math.inf)

    def unreported(self, findings: list[Finding]) -> Iterator[Finding]:
        """Yield those of the findings that have not been given before."""
        for finding in findings:
            if (identity := (finding.rule, finding.key, finding.severity)) not in self._reported:
                self._reported.add(identity)
                yield finding

    def close(self) -> None:
        self._blocks.close()

    def _start(self) -> None:
        self.checker = self._new_checker()
        self._reported: set[tuple[str, str | None, str]] = set()
        self._progress: Progress | None = None
        self._next_forecast = 0.0
        self._stopped_at = None

    def _state(self) -> object:
        return self.checker.records.last, self.checker.records.flaw_counts.total()

    def _read(self, deadline: float) -> list[News]:
        news: list[News] = []
        for event in self._blocks:
            self._is_idle = event is Pause.IDLE
            self._has_caught_up = not isinstance(event, bytes) or len(event) < BLOCK_BYTES
            if isinstance(event, bytes):
                self.checker.feed(event)
            elif event is not Pause.IDLE:
                news.append(event)
            if event is Pause.REPLACED:
                self._start()
            elif isinstance(event, Pause) or time.monotonic() > deadline:
                return news
        self._is_closed, self._is_idle = True, False
        return news

    def _on_new_records(self) -> Iterator[News]:
        checker = self.checker
        yield from self.unreported(checker.so_far())
        if _has_stopped(checker):
            self._stopped_at = time.monotonic()
        elif checker.records.first("run_start"):
            yield from self.unreported(_settings_to_come(checker, is_advisory=True))
        if (progress := _progress(checker)) and progress != self._progress:
            self._progress, self._next_forecast = progress, 0.0
            yield progress
        pace, forecast = forecast_of(checker.examined) if checker.examined and not self._stopped_at else (None, None)
        if pace and time.monotonic() >= self._next_forecast:
            self._next_forecast = time.monotonic() + _FORECAST_SECONDS
            yield ForecastUpdate(pace, forecast)


def follow(path: str, options: CheckOptions, stops: Callable[[Finding], bool]) -> Iterator[News | LogResult]:
    """Yield a log's news as they come, and its result last. A finding that `stops` ends it early."""
    with contextlib.closing(LiveCheck(path, lambda: LogChecker(path, options), _POLL_SECONDS)) as live:
        while not live.is_over:
            yield from (news := live.poll())
            if fatal := [each for each in news if isinstance(each, Finding) and stops(each)]:
                if live.checker.records.first("run_stop"):
                    break
                findings = live.checker.so_far()
                yield live.checker.result(findings + [each for each in fatal if each not in findings], fails=True)
                return
        result = live.checker.finish()
        yield from live.unreported(result.findings)
        yield result


def _has_stopped(checker: LogChecker) -> bool:
    recorded, log = checker.records, checker.examined
    return bool(recorded.first("run_stop") or "run_stop" in recorded.last_flaws or (log and stop_by_another_name(log)))


def _will_have_no_more(checker: LogChecker) -> bool:
    """Return whether waiting is useless: run_stop lacks only its newline, or the file is UTF-16 or UTF-32."""
    if checker.records.last is None and wide_encoding(checker.scanner.head):
        return True
    return any(record.key == "run_stop" for record in checker.scanner.unfinished_records())


def _settings_to_come(
    checker: LogChecker, is_advisory: bool, is_logged_elsewhere: Callable[[str], bool] = lambda _: False
) -> list[Finding]:
    assert checker.examined
    return settings_to_come(checker.examined, checker.still_missing(), is_advisory, is_logged_elsewhere)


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
