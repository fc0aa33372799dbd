"""The odds that an incomplete result passes the RCP check."""

from mlptools.spec.chances import Odds, odds_at
from mlptools.submission.load.convergence import Convergence
from mlptools.submission.load.results import LoggedRun, Result
from mlptools.submission.rcp.check import why_skipped
from mlptools.text import is_size

_NEVER = 1e18  # samples or epochs


def odds_of(result: Result) -> Odds | None:
    """Return the odds of a result that lacks some runs, or None if no RCP applies to it."""
    under_way = runs_under_way(result)
    ended = [run.convergence or Convergence() for run in result.runs if run not in under_way]
    sizes = [run.convergence.batch_size for run in result.runs if run.convergence]
    sizes = [size for size in sizes if is_size(size)]
    if why_skipped(result) or not sizes:
        return None
    points = [each.point if each.point and 0 < each.point < _NEVER else None for each in ended]
    odds = odds_at(result.rcps, sizes[0], points)
    has_one_size = len({*sizes}) == 1 and all(is_size(each.batch_size) for each in ended)
    return odds if odds is None or has_one_size else Odds(0.0, None)


def runs_under_way(result: Result) -> list[LoggedRun]:
    """Return the runs that may yet converge. An unfinished one may be running, or be repeated after its crash."""
    unfinished = [run for run in result.runs if not run.log.is_finished]
    return [run for run in unfinished if run.log.is_suspended or not result.have_jobs_ended]
