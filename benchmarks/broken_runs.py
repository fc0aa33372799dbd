"""How well compare tells sound runs from broken ones: python -m benchmarks.broken_runs FOLDER...

Each pair of successful published runs with the same hyperparameters is cut short at several points, and the second
run is held against the first: as it is, and with its losses stuck at their first values.
"""

import collections
import copy
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import structs

from benchmarks.published_runs import table
from compliance.compare import organisations
from mlptools.analysis.broken_runs import far_above, have_same_hyperparameters, not_finite
from mlptools.check.options import CheckOptions
from mlptools.runlog.losses import Losses
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import LoggedRun, read_logged_run

CUTS = (0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 0.9)


def sound_runs(roots: list[Path]) -> Iterator[LoggedRun]:
    """Yield each run that passes, succeeds and logs a loss. One that was submitted twice comes once."""
    seen = set()
    for folder, usage, ruleset in (each for root in roots for each in organisations(root)):
        options = SubmissionOptions(logs=CheckOptions(ruleset=ruleset, usage=usage), with_timeline=True, with_pace=True)
        for path in sorted(folder.glob("results/**/result_*.txt")):
            run = read_logged_run((str(path), options))
            has_loss = run.losses.points or benchmark_named(run.log.benchmark).evaluates_loss
            if run.result.ok and run.log.status == "success" and has_loss and run.log.clock not in seen:
                seen.add(run.log.clock)
                yield run


def cut(run: LoggedRun, share: float) -> LoggedRun:
    """Return a run as it stood after a share of its progress."""

    def start_of(points: list) -> list:
        end = share * max((each.progress or 0 for each in points), default=0)
        return [each for each in points if (each.progress or 0) <= end]

    log = copy.copy(run.log)
    log.evaluations = start_of(log.evaluations)
    return structs.replace(
        run, log=log, losses=Losses(run.losses.field, start_of(run.losses.points)), is_complete=False
    )


def stuck(run: LoggedRun) -> LoggedRun:
    """Return a run whose losses never move from their first values."""

    def flat(points: list) -> list:
        return [structs.replace(each, value=points[0].value) for each in points]

    log = copy.copy(run.log)
    log.evaluations = flat(log.evaluations)
    return structs.replace(run, log=log, losses=Losses(run.losses.field, flat(run.losses.points)))


def failures(runs: list[LoggedRun], spoil: Callable[[LoggedRun], LoggedRun]) -> dict[str, collections.Counter]:
    """Count each benchmark's pairs, those whose second run fails at each cut, and those where it fails at any."""
    by_benchmark = collections.defaultdict(list)
    for run in runs:
        by_benchmark[run.log.benchmark].append([(first := cut(run, share), spoil(first)) for share in CUTS])
    counts = collections.defaultdict(collections.Counter)
    for benchmark, own in sorted(by_benchmark.items()):
        for firsts, seconds in itertools.permutations(own, 2):
            if have_same_hyperparameters(firsts[0][0], seconds[0][0]):
                pairs = zip(CUTS, firsts, seconds, strict=True)
                failed = [share for share, (a, _), (_, b) in pairs if not_finite(1, [b]) or far_above(1, [b], [a])]
                counts[benchmark].update(["pairs", *failed, *["any"] * bool(failed)])
    return counts | {"all": sum(counts.values(), collections.Counter())}


if __name__ == "__main__":
    runs = list(sound_runs(list(map(Path, sys.argv[1:]))))
    for title, spoil in (("Sound runs", lambda run: run), ("Stuck runs", stuck)):
        rows = (
            [name, each["pairs"], *(f"{each[key] / max(1, each['pairs']):.2%}" for key in (*CUTS, "any"))]
            for name, each in failures(runs, spoil).items()
        )
        print(table([f"{title} that fail", "Pairs", *(f"At {share:.0%}" for share in CUTS), "At any"], rows))
