"""Findings and verdicts as text."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mlptools.check.findings import Finding
from mlptools.check.log import LogResult
from mlptools.check.pace import Forecast, Pace
from mlptools.check.summary import CheckSummary
from mlptools.report.formats import Style, official_label
from mlptools.report.selection import GRADES, ROUTINE, Entry, Selection
from mlptools.report.terminal import Paint
from mlptools.spec.upstream import release
from mlptools.text import count, listing, printable, rounded

if TYPE_CHECKING:
    from mlptools.check.live import Progress

_BAR_WIDTH = 20
_MOST_PASSES_LISTED = 50  # more would bury the failures


def listing_lines(summary: CheckSummary, selection: Selection, style: Style) -> Iterator[str]:
    """Yield the findings and verdict of each log, and then of each folder. Each help is printed once."""
    paint, is_single = style.paint, len(summary.logs) == 1 and not summary.folders
    lists_passes = style.verbose or (not (style.quiet or summary.folders) and len(summary.logs) <= _MOST_PASSES_LISTED)
    helped: set[str | None] = set()
    for checked, entries in selection.shown:
        for entry in entries:
            yield from entry_lines(entry, entry.finding.place, paint, with_help=entry.finding.help not in helped)
            helped.add(entry.finding.help)
        if isinstance(checked, LogResult):
            if checked.pace and not style.quiet:
                yield f"{paint(printable(checked.path), 'bold')}: {forecast_line(checked.pace, checked.forecast)}"
            if not is_single and (lists_passes or not checked.ok):
                yield verdict_line(checked, paint)
        elif checked.verdict == "fail" or (checked.kind == "result" and not (style.quiet or summary.unchecked)):
            label = "" if checked.official else official_label(summary.why_not_official)
            yield f"{paint(checked.verdict.upper(), checked.verdict)}{label} {printable(checked.path)} ({checked.kind})"


def closing_lines(summary: CheckSummary, selection: Selection, paint: Paint, strict: bool) -> Iterator[str]:
    """Yield the rules that were used, then the overall verdict with counts of the findings that were shown."""
    yield from (paint(line, "dim") for line in _rules_lines(summary))
    remarks = list(_counts(summary, selection, strict))
    if len(summary.logs) == 1 and not summary.folders and not summary.unchecked:
        yield "; ".join([verdict_line(summary.logs[0], paint), *remarks])
    elif summary.logs or summary.folders:
        yield "; ".join([_overall_verdict(summary, paint), *remarks])


def _rules_lines(summary: CheckSummary) -> Iterator[str]:
    reasons: dict[str, set[str]] = {}
    for log in summary.logs:
        if log.ruleset:
            reasons.setdefault(f"{log.usage} {log.ruleset}", set()).add(log.ruleset_reason or "")
    for ruleset, why in reasons.items():
        reason = why.pop() if len(why) == 1 else "by each log's benchmark and date"
        yield f"Rules: {ruleset} of mlperf-logging {release()} ({reason})"


def _counts(summary: CheckSummary, selection: Selection, strict: bool) -> Iterator[str]:
    """Yield how many findings were shown, left out and silenced."""
    grades, left_out = Counter(entry.grade for entry in selection.entries), selection.left_out
    yield from (count(grades[each], each) for each in reversed(GRADES) if grades[each])
    if left_out:
        hint = " (--verbose shows them)" if ROUTINE in left_out else ""
        yield f"{listing([count(number, each) for each, number in left_out.items()])} left out{hint}"
    if summary.silenced:
        yield f"{sum(summary.silenced.values())} silenced ({listing(list(summary.silenced))})"
    if strict and (grades["warning"] or left_out["warning"]):
        yield "warnings fail under --strict"


def _overall_verdict(summary: CheckSummary, paint: Paint) -> str:
    parts = [f"{sum(log.ok for log in summary.logs)} of {count(len(summary.logs), 'log')} pass"]
    if results := [folder.verdict for folder in summary.folders if folder.kind == "result"]:
        parts.append(f"{results.count('pass')} of {count(len(results), 'result')} pass")
    word = "INCOMPLETE" if summary.unchecked else "PASS" if summary.ok else "FAIL"
    label = official_label(summary.why_not_official)
    return f"{paint(word, 'pass' if summary.ok else 'fail')}{label}: {'; '.join(parts)}"


def finding_lines(finding: Finding, paint: Paint) -> Iterator[str]:
    """Yield a finding's line and its help."""
    return entry_lines(Entry(finding, finding.severity), finding.place, paint, with_help=True)


def entry_lines(entry: Entry, place: str, paint: Paint, with_help: bool) -> Iterator[str]:
    """Yield an entry's line, which begins with its place unless that is empty, and then its help."""
    finding, where = entry.finding, f"{paint(printable(place), 'bold')}: " if place else ""
    others = f" (and in {count(entry.more, 'more log')} of this folder)" if entry.more else ""
    grade, rule = paint(entry.grade, entry.grade), paint(f"[{finding.rule}]", "dim")
    yield f"{where}{grade}: {printable(finding.message)}{others} {rule}"
    if with_help and finding.help:
        yield f"  {paint('help:', 'dim')} {printable(finding.help)}"


def verdict_line(log: LogResult, paint: Paint) -> str:
    """Return one log's verdict, with its benchmark, time to train and best accuracy."""
    facts = [f"{log.benchmark or 'unknown benchmark'}{f' ({log.division})' if log.division else ''}"]
    if log.minutes is not None:
        facts.append(f"time to train {minutes(log.minutes)}")
    if log.best_accuracy is not None:
        facts.append(f"best accuracy {rounded(log.best_accuracy)} (target {log.target})")
    label = official_label(log.why_not_official)
    return f"{paint(log.verdict.upper(), log.verdict)}{label} {printable(log.path)}: {', '.join(facts)}"


def minutes(value: float) -> str:
    """Return a number of minutes as text, with its unit."""
    return f"{value:.2f} min" if abs(value) >= 1 else f"{value:.3f} min"


def forecast_line(pace: Pace, forecast: Forecast | None) -> str:
    """Return an unfinished run's expected time to train, its pace, and the RCP limit for its batch size."""
    so_far = (
        f"{minutes(pace.elapsed_minutes)} on the clock; last counted at {rounded(pace.progress)} {pace.unit}, "
        f"at a pace of {rounded(float(f'{pace.per_minute:.4g}'))} a minute"
    )
    if forecast is None:
        return f"{so_far}; no reference applies, so there is no forecast"
    limit = f"RCP minimum {rounded(forecast.rcp_minimum)} for batch size {rounded(forecast.batch_size)}"
    if forecast.has_reached_target:
        how = "run_stop is dated back" if forecast.minutes < pace.elapsed_minutes else "it stops now"
        return f"forecast: time to train {minutes(forecast.minutes)} if {how}, on target; {so_far}; {limit}"
    interval = "rough, from the first steps"
    if forecast.low is not None and forecast.high is not None:
        interval = f"80% interval {minutes(forecast.low).removesuffix(' min')} to {minutes(forecast.high)}"
    end = f"converging at {rounded(forecast.progress)} {pace.unit}"
    return f"forecast: time to train {minutes(forecast.minutes)} ({interval}), {end}; {so_far}; {limit}"


def progress_line(progress: "Progress", with_bar: bool) -> str:
    """Return the latest and best evaluation of a running job, and how far it has come towards the target."""
    where = "" if progress.samples is None else f" at {rounded(progress.samples)} samples"
    line = f"{progress.key} {rounded(progress.latest)}{where}; best {rounded(progress.best)}, target {progress.target}"
    if progress.fraction is None:
        return line
    filled = round(progress.fraction * _BAR_WIDTH)
    bar = f"[{'#' * filled}{'.' * (_BAR_WIDTH - filled)}] " if with_bar else ""
    return f"{bar}{progress.fraction:4.0%} {line}"
