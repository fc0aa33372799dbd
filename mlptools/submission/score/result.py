"""One result's score, as the official summarizer computes it."""

import math
import os
from collections.abc import Sequence

from msgspec import Struct

from mlptools.spec import rounds, upstream
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.load.discover import is_leftover, other_logs
from mlptools.submission.load.results import LoggedRun, Result
from mlptools.submission.load.system import accelerators_of, read_json_object, read_system
from mlptools.submission.rcp.check import Rcp, check_rcp
from mlptools.submission.rcp.odds import odds_of, runs_under_way
from mlptools.text import count, is_number, is_size, listing, show

SCALING_FILE = "scaling.json"


class ScoredRun(Struct):
    path: str
    verdict: str
    minutes: float | None
    convergence: float | None  # samples or epochs; None if the run did not converge
    energy_joules: float | None
    dropped: str | None  # why it is not in the score


class Throughput(Struct):
    """HPC weak scaling: `models` were trained at once, each on `instance_scale` devices.

    `logged_scale` is the official table's figure for that, which in some logs is the whole job's.
    """

    models: int
    instance_scale: int | None
    models_per_minute: float | None
    logged_scale: int | None


class Window(Struct):
    """The consecutive runs to submit, out of more than are needed (training rules, section 12.1), and their score."""

    runs: list[str]
    raw_minutes: float | None
    scaling_factor: float | None
    scaling_source: str | None
    minutes: float | None
    rcp: Rcp


class Score(Struct, kw_only=True):
    path: str
    benchmark: str | None
    raw_minutes: float | None
    scaling_factor: float | None
    minutes: float | None
    energy_joules: float | None
    rcp: Rcp
    rcp_pass_chance: float | None = None  # once it is complete
    rcp_likely_factor: float | None = None  # if it then passes
    runs: list[ScoredRun]
    usage: str
    ruleset: str
    scaling_source: str | None  # "scaling.json" or "rcp"
    required_runs: int | None
    provisional: bool
    official: bool = True  # false with rules or references other than the installed release's
    own_rcps: str | None = None  # the file of such references
    throughput: Throughput | None = None
    median_window: Window | None = None
    no_score_reason: str | None = None
    notes: list[str] = []

    @property
    def to_submit(self) -> "Score | Window":
        """The figures that a submission would get: those of the median window, where there is one."""
        return self.median_window or self

    @property
    def factor_from_logs(self) -> float:
        applies = self.rcp.verdict == "pass" and rounds.matching(self.ruleset, self.usage)[0].applies_rcp_factor
        return (self.rcp.factor or 1.0) if applies else 1.0

    @property
    def why_no_factor(self) -> str | None:
        """Why the logs settle no factor to write to scaling.json, or None if they do."""
        if not rounds.matching(self.ruleset, self.usage)[0].applies_rcp_factor:
            return f"the official tools write no factor in {self.usage} {self.ruleset}"
        if self.own_rcps:
            return "the references are not the official ones"
        if self.provisional or self.rcp.verdict != "pass" or self.throughput:
            return "only a complete result that passes the RCP check is scaled"
        return None

    @property
    def why_provisional(self) -> str:
        return f"provisional: {count(len(self.runs), 'run')}, where a result has {self.required_runs}"

    def withhold(self, reason: str, what: str = "score") -> None:
        """Note why there is no score."""
        self.no_score_reason = self.no_score_reason or reason
        self.notes.append(f"no {what}: {reason}")

    def scale(self, factor: float, source: str | None) -> None:
        self.scaling_factor, self.scaling_source = factor, source
        if self.raw_minutes is not None:
            self.minutes = self.raw_minutes * factor
            joules = _mean([run.energy_joules for run in self.runs if not run.dropped])
            self.energy_joules = None if joules is None else joules * factor


def read_scaling(folder: str) -> float | None:
    """Return the factor in a folder's scaling.json, if any. Raise ValueError if it cannot be used."""
    path = os.path.join(folder, SCALING_FILE)
    if not os.path.lexists(path):
        return None
    factor = read_json_object(path).get("scaling_factor")
    if not is_number(factor) or not 0 < factor < math.inf:
        raise ValueError(f"its scaling_factor is {show(factor)}, not a positive number")
    return factor


def score_result(result: Result, has_rcp_waiver: bool) -> Score:
    """Return a result's score and RCP check. With runs to spare, its median window has its own."""
    benchmark, runs, is_weak = result.benchmark, result.runs, result.is_weak_scaling
    required = upstream.required_runs(result.ruleset.usage, benchmark or "") if result.has_official_rules else None
    each_end = benchmark_named(benchmark).runs_dropped
    dropped = {} if is_weak else _olympic_drops(runs, each_end)
    score = Score(
        path=result.folder.path,
        benchmark=benchmark,
        raw_minutes=None,
        scaling_factor=1.0,
        minutes=None,
        energy_joules=None,
        rcp=check_rcp(result, has_rcp_waiver),
        runs=[_scored(run, dropped.get(run.name)) for run in runs],
        usage=result.ruleset.usage,
        ruleset=result.ruleset.version,
        scaling_source=None,
        required_runs=required,
        provisional=required is not None and (len(runs) < required if is_weak else len(runs) != required),
        official=result.has_official_rules and not result.rcps.own_path,
        own_rcps=result.rcps.own_path,
    )
    if score.provisional:
        score.notes += [score.why_provisional, *_logs_left_out(result)]
    if required and len(runs) - len(runs_under_way(result)) < required:
        _add_odds(score, result)
    if is_weak:
        _score_weak_scaling(score, result)
    else:
        _score_strong_scaling(score, runs, each_end)
        if required and len(runs) > required:
            _add_window(score, result, required, has_rcp_waiver)
    return score


def _add_odds(score: Score, result: Result) -> None:
    if (odds := odds_of(result)) is None:
        return
    score.rcp_pass_chance = odds.chance
    if result.ruleset.applies_rcp_factor and not result.is_weak_scaling:
        score.rcp_likely_factor = odds.factor
    if unfinished := [run.name for run in runs_under_way(result)]:
        score.notes.append(f"the odds count what is unfinished as still to come: {listing(unfinished)}")
    if odds.chance and all(run.convergence is None for run in score.runs):
        score.notes.append("no run has converged yet, so the odds are those of runs like the reference's")


def _logs_left_out(result: Result) -> list[str]:
    if not result.folder.is_named_officially:
        return []
    others = sum(not is_leftover(log) for log in other_logs(result.folder.path))
    return [f"{count(others, 'log')} not named result_*.txt left out; pass the files to score all"] if others else []


def _score_strong_scaling(score: Score, runs: Sequence[LoggedRun], each_end: int) -> None:
    counted, required = _counted(runs, each_end), score.required_runs
    score.raw_minutes = _mean([run.result.minutes for run in counted])
    if (failing := sum(not _is_timed(run) for run in runs)) > each_end:
        what = f"score of all {len(runs)} runs" if required and len(runs) > required else "score"
        score.withhold(f"{failing} logs fail their check; the limit is {each_end}", what)
    elif not runs:
        score.withhold("the folder holds no result_*.txt")
    elif score.raw_minutes is None:
        score.withhold(f"it takes more than {2 * each_end} runs, as each end is dropped")
    _apply_scaling(score)
    score.notes += [
        f"{remark.path}: {remark.message}" for run in counted if run.joules is None for remark in run.power_remarks
    ]


def _add_window(score: Score, result: Result, size: int, has_rcp_waiver: bool) -> None:
    if undated := [run.name for run in result.runs if _start_ms(run) is None]:
        score.notes.append(f"no time is logged in {listing(undated)}, so the windows place each by its file's name")
    part = score_result(median_window(result, size), has_rcp_waiver)
    if part.raw_minutes is None:
        score.notes.append(f"no median window: too many of the windows of {size} runs have no score")
    else:
        runs = [run.path for run in part.runs]
        score.median_window = Window(
            runs, part.raw_minutes, part.scaling_factor, part.scaling_source, part.minutes, part.rcp
        )


def _is_timed(run: LoggedRun) -> bool:
    return run.result.ok and run.result.minutes is not None


def _by_time(runs: Sequence[LoggedRun]) -> list[LoggedRun]:
    return sorted(filter(_is_timed, runs), key=lambda run: run.result.minutes or 0)


def _counted(runs: Sequence[LoggedRun], each_end: int) -> list[LoggedRun]:
    """Return the runs in the olympic mean. A log that fails its check takes a place at the slow end."""
    timed = _by_time(runs)
    return timed[each_end : max(0, len(runs) - each_end)] if len(runs) - len(timed) <= each_end else []


def _olympic_drops(runs: Sequence[LoggedRun], each_end: int) -> dict[str, str]:
    timed, counted = _by_time(runs), _counted(runs, each_end)
    if not counted:
        return {}
    return {run.name: "fastest" for run in timed[:each_end]} | {
        run.name: "slowest" for run in timed[each_end + len(counted) :]
    }


def _scored(run: LoggedRun, dropped: str | None) -> ScoredRun:
    result = run.result
    if not result.ok:
        dropped = f"fails its check: {result.findings[0].message}"
    point = run.convergence.point if run.convergence else None
    return ScoredRun(result.path, result.verdict, result.minutes, point, run.joules, dropped)


def _mean(values: Sequence[float | None]) -> float | None:
    numbers = [value for value in values if value is not None]
    return sum(numbers) / len(numbers) if numbers and len(numbers) == len(values) else None


def _apply_scaling(score: Score) -> None:
    try:
        stored = None if score.own_rcps else read_scaling(score.path)  # which holds the official references' factor
    except ValueError as error:
        score.scaling_factor, score.scaling_source = None, SCALING_FILE
        score.withhold(f"{SCALING_FILE} cannot be used: {error}", "scaled score")
        return
    if stored is not None:
        score.scale(stored, SCALING_FILE)
    else:
        score.scale(score.factor_from_logs, "rcp" if score.factor_from_logs != 1 else None)


def _score_weak_scaling(score: Score, result: Result) -> None:
    """Score the time until all the models are trained. The official summarizer scales nothing here."""
    timed = list(filter(_is_timed, result.runs))
    if not timed or len(timed) < (score.required_runs or 0):
        score.withhold(f"it takes {score.required_runs} logs that pass their check, not {len(timed)}")
        return
    clocks = [run.log.clock for run in timed if run.log.clock]
    minutes = (max(clock.stop_ms or 0 for clock in clocks) - min(clock.start_ms for clock in clocks)) / 60 / 1000
    scales = {_instance_scale(run) for run in timed}
    if len(scales) > 1 or None in scales:
        score.notes.append("the logs do not all give one number_of_nodes and accelerators_per_node")
    score.raw_minutes = score.minutes = minutes
    logged = scale = scales.pop() if len(scales) == 1 else None
    _, devices = accelerators_of(read_system(result.folder.system_file) or {})
    if logged and devices and len(timed) * logged > devices:
        ranks = timed[0].log.settings.get("number_of_ranks")
        scale = int(ranks) if ranks and is_size(ranks) and len(timed) * ranks <= devices else None
        score.notes.append(
            f"the official table's instance_scale is {logged}, from the logs' number_of_nodes, but {len(timed)} "
            f"models of that size do not fit the system's {devices} accelerators"
        )
    score.throughput = Throughput(len(timed), scale, len(timed) / minutes if minutes else None, logged)
    if all(run.joules is not None for run in timed):
        score.energy_joules = _mean(sorted(run.joules or 0 for run in timed)[1:])


def _instance_scale(run: LoggedRun) -> int | None:
    try:
        return int(run.log.settings["number_of_nodes"]) * max(int(run.log.settings["accelerators_per_node"]), 1)
    except (LookupError, TypeError, ValueError, OverflowError):
        return None


def median_window(result: Result, size: int) -> Result:
    """Return the consecutive runs, in order of starting, with the median score. Of two medians, take the slower.

    A run that logged no time keeps its place among the files' names.
    """
    dated = iter(
        sorted((run for run in result.runs if _start_ms(run) is not None), key=lambda run: _start_ms(run) or 0)
    )
    started = [run if _start_ms(run) is None else next(dated) for run in result.runs]
    each_end = benchmark_named(result.benchmark).runs_dropped

    def minutes(runs: list[LoggedRun]) -> float:
        mean = _mean([run.result.minutes for run in _counted(runs, each_end)])
        return math.inf if mean is None else mean

    ranked = sorted((started[first : first + size] for first in range(len(started) - size + 1)), key=minutes)
    return result.part(ranked[len(ranked) // 2])


def _start_ms(run: LoggedRun) -> float | None:
    return run.log.clock.start_ms if run.log.clock else run.log.date_ms
