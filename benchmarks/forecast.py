"""The forecast's error on finished runs that are cut short: python -m benchmarks.forecast RESULTS... [--fit]

Each of RESULTS holds rounds, or is one, named as compliance.compare needs, such as training_5.1. Organisations fall
into two halves by their name. Constants are fitted to the tuning half alone.
"""

import argparse
import itertools
import math
import re
import statistics
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from compliance.compare import organisations
from mlptools.check.advice.unfinished_runs import converging_too_fast, past_slowest_reference
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.forecast.silence import patience_seconds
from mlptools.check.log import LogChecker
from mlptools.check.options import CheckOptions
from mlptools.records.record import Batch
from mlptools.runlog.index import RecordIndex
from mlptools.runlog.keys import COURSE_KEYS
from mlptools.spec import rounds

_HALVES = ("tuning", "held-out")
_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_CURVES_SINCE = "5.0.0"  # benchmarks that were retired before this round get no curve
_FEWEST_RUNS = 3  # behind a knot of a curve


class Run(NamedTuple):
    half: str
    path: Path
    log: ExaminedLog


class Trial(NamedTuple):
    error: float | None  # relative, after a third of the evaluations; None without a forecast
    is_inside: bool
    warnings: set[str]  # at any point of the run


def half_of(organisation: str) -> str:
    """Return an organisation's half. A company's several spellings, and its partnerships, fall together."""
    company = re.split("[-_+]", organisation.lower())[0]
    return _HALVES[zlib.crc32({"qct": "quanta"}.get(company, company).encode()) % 2]


def accepted_runs(roots: list[Path], since: str, halves: list[str]) -> Iterator[Run]:
    """Yield each run that passes and was evaluated on the clock. One that was submitted twice comes once."""
    seen = set()
    for folder, usage, ruleset in (each for root in roots for each in organisations(root)):
        if (half := half_of(folder.name)) not in halves or usage != "training" or ruleset < since:
            continue
        for path in sorted(folder.glob("results/**/result_*.txt")):
            checker = LogChecker(str(path), CheckOptions(ruleset=ruleset, usage=usage))
            checker.read_file()
            passes, log = checker.finish().ok, checker.examined
            run = log.run
            if not (passes and run.status == "success" and run.minutes and run.evaluations) or run.clock in seen:
                continue
            seen.add(run.clock)
            if run.evaluations[0].time_ms < run.clock.stop_ms and run.evaluations[0].line < run.clock_records[1].line:
                yield Run(half, path, log)


def trial(run: Run) -> Trial:
    """Feed a log to the checker one evaluation at a time, as a follower would see it."""
    whole, ruleset = run.log.run, run.log.ruleset
    checker = LogChecker(str(run.path), CheckOptions(ruleset=ruleset.version, usage=ruleset.usage))
    lines, warnings, forecast = run.path.read_bytes().split(b"\n"), set(), None
    ends = [0, *(each.line for each in whole.evaluations)]
    for number, (start, end) in enumerate(itertools.pairwise(ends), 1):
        checker.feed(b"\n".join(lines[start:end]) + b"\n")
        findings = checker.so_far()
        warnings |= {each.rule for each in findings} & {converging_too_fast.name, past_slowest_reference.name}
        if number == max(1, len(whole.evaluations) // 3):
            forecast = checker.result(findings, fails=True).forecast
    if would_seem_to_hang(run.log):
        warnings.add("may-hang")
    if forecast is None:
        return Trial(None, False, warnings)
    return Trial(abs(forecast.minutes / whole.minutes - 1), forecast.low <= whole.minutes <= forecast.high, warnings)


def would_seem_to_hang(log: ExaminedLog) -> bool:
    seen = RecordIndex()
    for record, following in itertools.pairwise(log.records.in_order(*COURSE_KEYS)):
        seen.add(Batch([record], []))
        if (following.time_ms - record.time_ms) / 1000 > (patience_seconds(seen) or math.inf):
            return True
    return False


def table_row(name: str, trials: list[Trial]) -> str:
    errors = sorted(each.error for each in trials if each.error is not None)
    figures = ["", "", ""]
    if errors:
        inside = sum(each.is_inside for each in trials) / len(errors)
        figures = [f"{statistics.median(errors):.1%}", f"{errors[len(errors) * 9 // 10]:.1%}", f"{inside:.0%}"]
    rules = converging_too_fast.name, past_slowest_reference.name, "may-hang"
    warned = [sum(rule in each.warnings for each in trials) for rule in rules]
    return f"| {' | '.join(map(str, [name, len(trials), len(errors), *figures, *warned]))} |"


def measure(runs: Iterator[Run]) -> None:
    trials: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        trials[run.half][run.log.benchmark].append(trial(run))
    if not trials:
        raise SystemExit("no accepted runs were found; give a folder such as training_5.1, or one that holds it")
    for half, by_benchmark in sorted(trials.items()):
        print(
            f"\n| {half} half | Runs | Forecast | Median error | 90th centile | Inside | Too fast | Far past | Hang |"
        )
        print("|---" * 9 + "|")
        for benchmark, some in sorted(by_benchmark.items()):
            print(table_row(benchmark, some))
        print(table_row("all", [each for some in by_benchmark.values() for each in some]))


def log_distances(log: ExaminedLog) -> Iterator[tuple[float, float]]:
    """Yield each share of a run's whole progress that lies between two evaluations, and its best distance's log."""
    (bound,) = log.target.bounds
    evaluations = [each for each in log.run.evaluations if each.progress]
    distances = itertools.accumulate((bound.shortfall(each.value) for each in evaluations), min)
    points = [
        (math.log(each.progress / evaluations[-1].progress), math.log(distance))
        for each, distance in zip(evaluations, distances, strict=True)
        if distance > 0
    ]
    for (start, first), (end, last) in itertools.pairwise(points):
        for share in _SHARES:
            if start <= math.log(share) < end:
                yield share, first + (last - first) * (math.log(share) - start) / (end - start)


def fit(runs: Iterator[Run]) -> None:
    """Print the table of mlptools/spec/curves.py."""
    found: dict[tuple[str, float], dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    recent = [each for each in rounds.matching(None, "training") if each.is_at_least(_CURVES_SINCE)]
    current = {name for each in recent for name in each.benchmarks}
    for _, _, log in runs:
        if log.benchmark in current and log.division == "closed" and len(log.target.bounds) == 1:
            for share, distance in log_distances(log):
                found[log.benchmark, log.target.bounds[0].limit][share].append(distance)
    print("CURVES = {")
    for (benchmark, target), by_share in sorted(found.items()):
        knots = tuple(
            (share, round(statistics.mean(values), 3), round(statistics.stdev(values), 3))
            for share, values in sorted(by_share.items())
            if len(values) >= _FEWEST_RUNS
        )
        if len(knots) > 1:
            print(f'    "{benchmark}": Curve({target}, {", ".join(map(str, zip(*knots, strict=True)))}),')
    print("}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULTS")
    parser.add_argument("--since", default="4.0", help="the first round to use; the curves were fitted from 3.0 on")
    parser.add_argument("--half", choices=_HALVES, help="measure only this half")
    parser.add_argument("--fit", action="store_true", help="print the learning curves of the tuning half")
    args = parser.parse_args()
    halves = ["tuning"] if args.fit else [args.half] if args.half else list(_HALVES)
    (fit if args.fit else measure)(accepted_runs(args.results, args.since, halves))


if __name__ == "__main__":
    main()
