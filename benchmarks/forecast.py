"""The forecast's error on finished runs that are cut short: python -m benchmarks.forecast RESULTS... [--fit]

Each of RESULTS holds rounds, or is one, named as compliance.compare needs, such as training_5.1.
"""

import argparse
import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from benchmarks.habits import CUTS, Case, case_of, fit, forecasts, held_out, held_out_error
from benchmarks.published_runs import Run, accepted_runs, replay, table
from mlptools.check.advice.unfinished_runs import MAY_HANG, converging_too_fast, past_slowest_reference
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.pace import Forecast
from mlptools.check.silence import LEAST_SECONDS, longest_silence_seconds
from mlptools.records.keys import STEP_KEYS, TIMELINE_KEYS
from mlptools.records.record import Batch
from mlptools.runlog.index import RecordIndex
from mlptools.spec import rounds
from mlptools.spec.curves import Habits
from mlptools.spec.habits import HABITS

_HABITS_SINCE = "5.0.0"  # benchmarks that were retired before this round get none
_CLEAR_GAIN = 0.95  # of the error without a curve

Trials = list[tuple[Case, list[Forecast]]]


def cases_by_benchmark(runs: Iterable[Run]) -> dict[str, list[Case]]:
    cases = defaultdict(list)
    for run in runs:
        if case := case_of(run):
            cases[run.log.benchmark].append(case)
    return dict(sorted(cases.items()))


def figures(trials: Trials) -> list[str]:
    """Return the share of the runs that end inside the interval at each cut, and the median errors."""
    by_cut = [[(case.minutes, some[index]) for case, some in trials] for index in range(len(CUTS))]
    inside = (statistics.fmean(each.low <= real <= each.high for real, each in cut if each.high) for cut in by_cut)
    errors = (statistics.median(abs(each.minutes / real - 1) for real, each in cut) for cut in by_cut)
    return [", ".join(f"{each:.0%}" for each in inside), ", ".join(f"{each:.1%}" for each in errors)]


def measure(cases: dict[str, list[Case]]) -> None:
    rows, all_known, all_unknown = [], [], []
    for benchmark, own in cases.items():
        habits = HABITS.get(benchmark, Habits())
        known = unknown = [(case, forecasts(case, habits)) for case in own]
        if benchmark in HABITS:
            unknown = list(held_out(own, habits.usual.curve is not None))
        rows.append([benchmark, len(own), len({case.company for case in own}), *figures(known), *figures(unknown)])
        all_known, all_unknown = all_known + known, all_unknown + unknown
    rows.append(["all", len(all_known), "", *figures(all_known), *figures(all_unknown)])
    print(table(["Benchmark", "Runs", "Companies", "Inside", "Error", "Inside, held out", "Error, held out"], rows))


def warnings_of(run: Run) -> set[str]:
    """Return the warnings that a follower of the run would have seen."""
    rules = converging_too_fast, past_slowest_reference
    logs = replay(run, (each.line for each in run.log.run.evaluations))
    warnings = {rule.name for log in logs for rule in rules if any(rule.find(log))}
    return warnings | {MAY_HANG.name} if would_seem_to_hang(run.log) else warnings


def would_seem_to_hang(log: ExaminedLog) -> bool:
    seen = RecordIndex()
    for record, following in itertools.pairwise(log.records.in_order(*TIMELINE_KEYS, *STEP_KEYS)):
        seen.add(Batch([record], []))
        silence = (following.time_ms - record.time_ms) / 1000
        if silence > LEAST_SECONDS and silence > (longest_silence_seconds(seen) or math.inf):
            return True
    return False


def print_habits(cases: dict[str, list[Case]]) -> None:
    """Print the table of mlptools/spec/habits.py. A curve is kept only if it helps companies that it has not seen."""
    recent = [each for each in rounds.matching(None, "training") if each.is_at_least(_HABITS_SINCE)]
    print("HABITS = {")
    for benchmark in sorted(cases.keys() & {name for each in recent for name in each.benchmarks}):
        plain, curved = (held_out_error(cases[benchmark], with_curve) for with_curve in (False, True))
        if (habits := fit(cases[benchmark], with_curve=curved < _CLEAR_GAIN * plain)) != Habits():
            print(f"    # Its mean error on held-out companies is {curved:.1%} with a curve, and {plain:.1%} without.")
            print(f"    {benchmark!r}: {habits!r},")
    print("}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULTS")
    parser.add_argument("--since", default="4.0", help="the first round to use")
    parser.add_argument("--fit", action="store_true", help="print the table of mlptools/spec/habits.py")
    args = parser.parse_args()
    if args.fit:
        print_habits(cases_by_benchmark(accepted_runs(args.results, args.since)))
        return
    measure(cases_by_benchmark(accepted_runs(args.results, args.since)))
    warned = Counter(rule for run in accepted_runs(args.results, args.since) for rule in warnings_of(run))
    print(table(["Warning", "Runs"], sorted(warned.items())))


if __name__ == "__main__":
    main()
