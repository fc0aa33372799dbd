"""Scores as text."""

import os
from collections.abc import Iterator

from mlptools.report.columns import Column, words
from mlptools.report.terminal import Paint
from mlptools.report.text.amounts import chance_text
from mlptools.report.text.layout import table_lines
from mlptools.spec.upstream import release
from mlptools.submission.rcp.check import Rcp
from mlptools.submission.score.result import Score, Window
from mlptools.text import listing, printable, rounded

_SOURCES = {"scaling.json": "from scaling.json", "rcp": "from the RCP check", None: "none applies"}


def score_lines(score: Score, paint: Paint) -> Iterator[str]:
    rules = f"{score.usage} {score.ruleset} of mlperf-logging {release()}"
    yield f"{paint(printable(score.path), 'bold')}: {score.benchmark or 'unknown benchmark'}, {rules}"
    yield from table_lines(_run_columns(score), paint, indent="  ")

    rcp, window = score.rcp, score.median_window
    of = f" of all {len(score.runs)} runs" if window else " so far" if score.provisional else ""
    if score.own_rcps:
        yield f"  The references are those of {printable(score.own_rcps)}, so this verdict and score are not official."
    yield f"  RCP{of}: {_rcp_words(rcp, paint)}"
    if odds := odds_words(score):
        yield f"  Odds with {score.required_runs} runs: {odds}"
    crash = [f"the official RCP check would crash: {rcp.official_crash}"] if rcp.official_crash else []
    for note in (*rcp.notes, *crash, *score.notes):
        yield f"  {paint('note', 'note')}: {printable(note)}"
    if score.energy_joules is not None:
        yield f"  Energy: {score.energy_joules:,.2f} J"
    if window is None:
        yield f"  {paint('Score:', 'bold')} {score_words(score)}"
        return
    if score.minutes is not None:
        yield f"  Score{of}: {score_words(score)}"
    names = listing([printable(os.path.relpath(path, score.path)) for path in window.runs], most=99)
    yield f"  Median window (§12.1), to submit: {names}"
    yield f"  RCP of the window: {_rcp_words(window.rcp, paint)}"
    yield f"  {paint('Score:', 'bold')} {scaled_words(window, ' (of the window)')}"


def _run_columns(score: Score) -> list[Column]:
    runs = score.runs
    has_energy = any(run.energy_joules is not None for run in runs)
    return [
        words("run", [printable(os.path.relpath(run.path, score.path)) for run in runs]),
        words("minutes", [_number(run.minutes, ".3f") for run in runs], "number"),
        words("converged at", ["-" if run.convergence is None else rounded(run.convergence) for run in runs], "number"),
        *([words("joules", [_number(run.energy_joules, ",.0f") for run in runs], "number")] if has_energy else []),
        words("", [run.dropped and f"dropped: {printable(run.dropped)}" for run in runs]),
    ]


def score_words(score: Score) -> str:
    remark = " (provisional)" if score.provisional else ""
    if score.minutes is not None and (rate := score.throughput):
        each = f" on {rate.instance_scale} devices each" if rate.instance_scale else ""
        models = f"{rate.models} models{each}: {_number(rate.models_per_minute, '.4g')} models a minute"
        return f"{score.minutes:.7g} min{remark} to train {models}"
    return scaled_words(score, remark)


def odds_words(score: Score) -> str | None:
    """Return an incomplete result's chance of passing the RCP check and its likely factor, if it has a chance."""
    if score.rcp_pass_chance is None:
        return None
    factor = f", likely factor {score.rcp_likely_factor:.3f}" if score.rcp_likely_factor else ""
    return f"{chance_text(score.rcp_pass_chance)} chance of passing the RCP check{factor}"


def scaled_words(score: Score | Window, remark: str = "") -> str:
    """Return a score as the product of its olympic score and its factor."""
    if score.minutes is None or score.raw_minutes is None:
        return "no result"
    scaling = f"scaling factor {score.scaling_factor:.7g} ({_SOURCES[score.scaling_source]})"
    return f"{score.minutes:.7g} min{remark} = olympic score {score.raw_minutes:.7g} x {scaling}"


def _rcp_words(rcp: Rcp, paint: Paint) -> str:
    factor = f", factor {rcp.factor:.6g}" if rcp.verdict == "pass" else ", waived" if rcp.waived else ""
    verdict = paint(rcp.verdict, "dim" if rcp.verdict == "skipped" else rcp.verdict)
    outcome = "" if rcp.verdict == "skipped" and rcp.margin is not None else f"{verdict}{factor}: "
    return f"{outcome}{printable(rcp.explanation)}"


def _number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)
