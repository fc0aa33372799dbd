"""Findings and verdicts as text."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mlptools.check.findings import Finding
from mlptools.check.log import LogResult
from mlptools.check.outlook import Forecast, Pace
from mlptools.check.summary import CheckSummary
from mlptools.report.terminal import Paint
from mlptools.spec.upstream import release
from mlptools.text import count, listing, printable, rounded

if TYPE_CHECKING:
    from mlptools.check.live import Progress

_BAR_WIDTH = 20
_MOST_PASSES_LISTED = 50  # more would bury the failures


def summary_lines(summary: CheckSummary, paint: Paint, quiet: bool, strict: bool) -> Iterator[str]:
    """Yield all findings and verdicts. Each help is printed once, and so is advice that a folder's logs share."""
    is_single = len(summary.logs) == 1 and not summary.folders
    lists_passes = not (quiet or summary.folders) and len(summary.logs) <= _MOST_PASSES_LISTED
    helped: set[str | None] = set()
    sharers = Counter(_sameness(finding) for finding in summary.findings() if finding.severity != "error")

    def lines(findings: list[Finding]) -> Iterator[str]:
        for finding in findings:
            more = 0
            if finding.severity != "error":
                more = sharers.pop(_sameness(finding), 0) - 1
                if quiet or more < 0:
                    continue
            yield from finding_lines(finding, paint, with_help=finding.help not in helped, more=more)
            helped.add(finding.help)

    for log in summary.logs:
        yield from lines(log.findings)
        if log.pace and not quiet:
            yield f"{paint(printable(log.path), 'bold')}: {outlook_line(log.pace, log.forecast)}"
        if not is_single and (lists_passes or not log.ok):
            yield verdict_line(log, paint)
    for folder in summary.folders:
        yield from lines(folder.findings)
        speaks_for_its_logs = folder.kind in ("result", "organisation")
        if folder.verdict == "fail" or (speaks_for_its_logs and not (quiet or summary.unchecked)):
            yield f"{paint(folder.verdict.upper(), folder.verdict)} {printable(folder.path)} ({folder.kind})"
    yield from closing_lines(summary, paint, strict)


def _sameness(finding: Finding) -> tuple[str, str, str]:
    """Return a key that is equal for findings to print as one: the same advice on several logs of a folder."""
    is_about_log = finding.line is not None or finding.rule == "no-seed"
    return finding.rule, finding.message, finding.path.rpartition("/")[0] if is_about_log else finding.path


def closing_lines(summary: CheckSummary, paint: Paint, strict: bool) -> Iterator[str]:
    """Yield the rules that were used, then the overall verdict with counts of the findings."""
    reasons: dict[str, set[str]] = {}
    for log in summary.logs:
        if log.ruleset:
            reasons.setdefault(f"{log.usage} {log.ruleset}", set()).add(log.ruleset_reason or "")
    for ruleset, why in reasons.items():
        reason = why.pop() if len(why) == 1 else "by each log's benchmark and date"
        yield paint(f"Rules: {ruleset} of mlperf-logging {release()} ({reason})", "dim")

    severities = Counter(finding.severity for finding in summary.findings())
    remarks = [count(severities[each], each) for each in ("error", "warning", "note") if severities[each]]
    if summary.silenced:
        remarks.append(f"{sum(summary.silenced.values())} silenced ({listing(list(summary.silenced))})")
    if strict and severities["warning"]:
        remarks.append("warnings fail under --strict")
    if len(summary.logs) == 1 and not summary.folders and not summary.unchecked:
        yield verdict_line(summary.logs[0], paint) + "".join(f"; {remark}" for remark in remarks)
    elif summary.logs or summary.folders:
        parts = [f"{sum(log.ok for log in summary.logs)} of {count(len(summary.logs), 'log')} pass"]
        if results := [folder.verdict for folder in summary.folders if folder.kind == "result"]:
            parts.append(f"{results.count('pass')} of {count(len(results), 'result')} pass")
        word = "INCOMPLETE" if summary.unchecked else "PASS" if summary.ok else "FAIL"
        label = "" if all(log.official for log in summary.logs) else " (not official: own rules)"
        yield f"{paint(word, 'pass' if summary.ok else 'fail')}{label}: {'; '.join(parts + remarks)}"


def finding_lines(finding: Finding, paint: Paint, with_help: bool = True, more: int = 0) -> Iterator[str]:
    """Yield a finding's line and its help. `more` counts the other logs that have the same finding."""
    place = printable(finding.place)
    likewise = f" (and in {count(more, 'more log')} of this folder)" if more else ""
    severity, rule = paint(finding.severity, finding.severity), paint(f"[{finding.rule}]", "dim")
    yield f"{paint(place, 'bold')}: {severity}: {printable(finding.message)}{likewise} {rule}"
    if with_help and finding.help:
        yield f"  {paint('help:', 'dim')} {printable(finding.help)}"


def verdict_line(log: LogResult, paint: Paint) -> str:
    """Return one log's verdict, with its benchmark, time to train and best accuracy."""
    facts = [f"{log.benchmark or 'unknown benchmark'}{f' ({log.division})' if log.division else ''}"]
    if log.minutes is not None:
        facts.append(f"time to train {minutes(log.minutes)}")
    if log.best_accuracy is not None:
        facts.append(f"best accuracy {rounded(log.best_accuracy)} (target {log.target})")
    label = "" if log.official else " (not official: own rules)"
    return f"{paint(log.verdict.upper(), log.verdict)}{label} {printable(log.path)}: {', '.join(facts)}"


def minutes(value: float) -> str:
    """Return a number of minutes as text, with its unit."""
    return f"{value:.2f} min" if abs(value) >= 1 else f"{value:.3f} min"


def outlook_line(pace: Pace, forecast: Forecast | None) -> str:
    """Return an unfinished run's expected time to train, its pace, and the RCP limit for its batch size."""
    so_far = (
        f"{rounded(pace.progress)} {pace.unit} after {minutes(pace.elapsed_minutes)}, "
        f"at a pace of {rounded(float(f'{pace.per_minute:.4g}'))} a minute"
    )
    if forecast is None:
        return f"{so_far}; no reference applies, so there is no forecast"
    limit = f"RCP minimum {rounded(forecast.rcp_minimum)} for batch size {rounded(forecast.batch_size)}"
    if forecast.has_reached_target:
        return f"forecast: time to train {minutes(forecast.minutes)} if it stops now, on target; {so_far}; {limit}"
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
