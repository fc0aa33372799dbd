"""The odds that an incomplete result passes the RCP check."""

from mlptools.spec.chances import Odds, odds_at
from mlptools.submission.load.results import LoggedRun, Result
from mlptools.submission.rcp.check import why_skipped
from mlptools.text import is_size

_NEVER = 1e18  # samples or epochs


def odds_of(result: Result) -> Odds | None:
    """Return the odds of a result that lacks some runs, or None if no RCP applies to it."""
    ended = [run.convergence for run in result.runs if run.convergence and not is_still_to_come(run)]
    sizes = [run.convergence.batch_size for run in result.runs if run.convergence]
    sizes = [size for size in sizes if is_size(size)]
    if why_skipped(result) or not sizes:
        return None
    points = [each.point if each.point and 0 < each.point < _NEVER else None for each in ended]
    odds = odds_at(result.rcps, sizes[0], points)
    return Odds(0.0, None) if odds and len(set(sizes)) > 1 else odds


def is_still_to_come(run: LoggedRun) -> bool:
    """Return whether a run has no run_stop. It may be under way, and one that crashed would be repeated."""
    return run.log.status is None
