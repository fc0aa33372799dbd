"""How well an incomplete result's odds hold on published results: python -m benchmarks.odds RESULTS...

Nearly all of those pass, so the limit is moved up, in two ways, until about half fail.
"""

import argparse
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

import mlptools
from benchmarks.published_runs import table
from compliance.compare import organisations
from mlptools.spec import rounds
from mlptools.spec.chances import completed_means, odds_against
from mlptools.spec.convergence import reference_runs
from mlptools.spec.references import Limit, Rcps, limit_for

RUNS_SO_FAR = (3, 5)
BANDS = ((0, 0.1), (0.1, 0.3), (0.3, 0.7), (0.7, 0.9), (0.9, 1.01))
_MOST_STARTS = 10


class Case(NamedTuple):
    """A complete result, and the references that it was held to."""

    rcps: Rcps
    limit: Limit
    reference: tuple[float, ...]
    points: tuple[float | None, ...]
    mean: float


def cases(roots: Iterable[Path]) -> Iterator[Case]:
    """Yield each complete result that has an RCP verdict. One that was submitted twice comes once."""
    seen = set()
    for folder, usage, version in (each for root in roots for each in organisations(root)):
        for score in mlptools.score_results(folder, version, usage=usage):
            times = tuple(run.minutes for run in score.runs)
            if score.rcp.mean and not (score.provisional or score.throughput or times in seen):
                seen.add(times)
                rcps, size = Rcps(rounds.matching(version, usage)[0], score.benchmark), score.rcp.batch_size
                points = tuple(run.convergence for run in score.runs)
                yield Case(rcps, limit_for(rcps, size), reference_runs(rcps, size).runs, points, score.rcp.mean)


def measure(results: list[Case]) -> str:
    """Return a table of the share that passes among the results that were given each chance."""
    usual_margin = statistics.median(case.mean / case.limit.minimum for case in results)
    moves = {
        "the reference's mean": lambda limit: limit.mean * (1 + 1e-9),
        f"{usual_margin - 1:.1%} higher": lambda limit: limit.minimum * usual_margin,
    }
    rows = []
    for runs in RUNS_SO_FAR:
        longer = [case for case in results if len(case.points) > runs]
        trials = {name: [] for name in moves}
        for case in longer:
            for first in range(min(len(case.points), _MOST_STARTS)):
                means = completed_means(case.rcps, case.reference, (case.points * 2)[first : first + runs])
                for name, move in moves.items():
                    limit = structs.replace(case.limit, minimum=move(case.limit))
                    trials[name].append((odds_against(limit, means).chance, case.mean >= limit.minimum))
        for name, own in trials.items():
            bands = [[passed for chance, passed in own if low <= chance < high] for low, high in BANDS]
            rows.append([runs, len(longer), name, *map(_share, ([passed for _, passed in own], *bands))])
    given = [f"Given {low * 100:.0f} to {min(high, 1):.0%}" for low, high in BANDS]
    return table(["Runs so far", "Results", "Limit", "All", *given], rows)


def _share(passes: list[bool]) -> str:
    return f"{statistics.fmean(passes):.0%} of {len(passes)}" if passes else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULTS")
    print(measure(list(cases(parser.parse_args().results))))


if __name__ == "__main__":
    main()
