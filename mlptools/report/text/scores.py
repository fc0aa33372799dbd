"""Scores as text."""

import os
from collections.abc import Iterator

from mlptools.report.terminal import Paint
from mlptools.spec.upstream import release
from mlptools.submission.score import Score
from mlptools.text import listing, printable, rounded

_SOURCES = {"scaling.json": "from scaling.json", "rcp": "from the RCP check", None: "none applies"}


def score_lines(score: Score, paint: Paint) -> Iterator[str]:
    rules = f"{score.usage} {score.ruleset} of mlperf-logging {release()}"
    yield f"{paint(printable(score.path), 'bold')}: {score.benchmark or 'unknown benchmark'}, {rules}"
    has_energy = any(run.energy_joules is not None for run in score.runs)
    rows = [["run", "minutes", "converged at", *(["joules"] if has_energy else []), ""]]
    for run in score.runs:
        energy = [_number(run.energy_joules, ",.0f")] if has_energy else []
        convergence = "-" if run.convergence is None else rounded(run.convergence)
        remark = f"dropped: {printable(run.dropped)}" if run.dropped else ""
        rows.append(
            [
                printable(os.path.relpath(run.path, score.path)),
                _number(run.minutes, ".3f"),
                convergence,
                *energy,
                remark,
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers, remark in rows:
        cells = [name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), remark]
        yield f"  {'  '.join(cells)}".rstrip()

    rcp = score.rcp
    factor = f", factor {rcp.factor:.6g}" if rcp.verdict == "pass" else ", waived" if rcp.waived else ""
    verdict = paint(rcp.verdict, "dim" if rcp.verdict == "skipped" else rcp.verdict)
    outcome = "" if rcp.verdict == "skipped" and rcp.margin is not None else f"{verdict}{factor}: "
    yield f"  RCP{' so far' if score.provisional else ''}: {outcome}{printable(rcp.explanation)}"
    crash = [f"the official RCP check would crash: {rcp.official_crash}"] if rcp.official_crash else []
    for note in (*rcp.notes, *crash, *score.notes):
        yield f"  {paint('note', 'note')}: {printable(note)}"
    if window := score.median_window:
        names = listing([printable(os.path.relpath(path, score.path)) for path in window.runs], most=99)
        yield f"  Median window (§12.1), olympic score {_number(window.raw_minutes, '.6g')} min: {names}"
    if score.energy_joules is not None:
        yield f"  Energy: {score.energy_joules:,.2f} J"
    yield f"  {paint('Score:', 'bold')} {score_words(score)}"


def score_words(score: Score) -> str:
    if score.minutes is None or score.raw_minutes is None:
        return "no result"
    words = f"{score.minutes:.7g} min{' (provisional)' if score.provisional else ''}"
    if rate := score.throughput:
        each = f" on {rate.instance_scale} devices each" if rate.instance_scale else ""
        return f"{words} to train {rate.models} models{each}: {_number(rate.models_per_minute, '.4g')} models a minute"
    scaling = f"scaling factor {score.scaling_factor:.7g} ({_SOURCES[score.scaling_source]})"
    return f"{words} = olympic score {score.raw_minutes:.7g} x {scaling}"


def _number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)
