"""The error of a projected score, on finished runs that are cut short: python -m benchmarks.projection RESULTS...

Each of RESULTS holds rounds, or is one, named as compliance.compare needs, such as training_5.1.
"""

import argparse
import functools
import statistics
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import mlptools
from benchmarks.published_runs import Run, accepted_runs, replay, table
from mlptools.analysis.projection import project, projected_minutes
from mlptools.check.forecast.progress import timing_of
from mlptools.runlog.steps import amount, training_steps

_STEPS = 20


@functools.cache
def score_of(folder: Path, ruleset: str) -> float | None:
    return mlptools.score_results(folder, ruleset)[0].minutes


def cuts_of(run: Run) -> dict[str, int]:
    """Return the last line of each short run: that of the first record from step 20 on, and of the first block."""
    records = run.log.records
    first_block = min(
        each.line for key in ("block_stop", "eval_start", "eval_accuracy") for each in records.all(key)[:1]
    )
    samples = _STEPS * (amount(run.log.run.settings.get("global_batch_size")) or 0)
    steps = [each for each in training_steps(records) if each.line < first_block - 1]
    lines = [
        each.line
        for index, each in enumerate(steps, 1)
        if index >= _STEPS or (each.meta("samples_count") or 0) >= samples
    ]
    return ({f"{_STEPS} steps": lines[0]} if lines else {}) | {"first block": first_block}


def errors_of(run: Run) -> Iterator[tuple[str, float, float]]:
    """Yield each cut's error against the result's score, and against the run's own time if its end were known."""
    cuts, score = cuts_of(run), score_of(run.path.parent, run.log.ruleset.version)
    for name, log in zip(cuts, replay(run, cuts.values()), strict=True):
        timing = timing_of(log)
        if score and timing and (projected := projected_minutes(timing, log.benchmark)):
            own = project(timing, timing_of(run.log).evaluated, log.benchmark).minutes
            yield name, projected / score - 1, own / run.log.run.minutes - 1


def figures(errors: list[float]) -> str:
    sizes = sorted(map(abs, errors))
    return f"{statistics.median(sizes):.1%}, {sizes[len(sizes) * 9 // 10]:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULTS")
    parser.add_argument("--since", default="5.0", help="the first round to use")
    args = parser.parse_args()
    errors = defaultdict(list)
    for run in accepted_runs(args.results, args.since):
        for cut, *both in errors_of(run):
            errors[cut, False, run.log.benchmark].append(both)
            errors[cut, True, "all"].append(both)
    rows = [
        [cut, benchmark, len(own), *(figures(list(each)) for each in zip(*own, strict=True))]
        for (cut, _, benchmark), own in sorted(errors.items())
    ]
    print(table(["Cut after", "Benchmark", "Runs", "Error of the score", "Error of the pace"], rows))


if __name__ == "__main__":
    main()
