"""The settings of a closed run, for a training script to use."""

import numbers
import time
from typing import Any

from mlptools import settings
from mlptools.check.plan.batch_sizes import reference_sizes, require_legal
from mlptools.check.plan.solver import Solution, Subject, solve
from mlptools.distributed.ranks import warn_on_rank_0
from mlptools.errors import MlptoolsError
from mlptools.logger.values import plain
from mlptools.spec import rounds, upstream
from mlptools.text import nearest


def settings_for(benchmark: str, batch_size: int, *, ruleset: str | None = None, **chosen: Any) -> dict[str, Any]:
    """Return every setting that the closed division's rules fix at this global batch size, with the `chosen` ones.

    A choice can fix further settings, as the warmup steps fix the decay steps. An illegal batch size or choice raises
    MlptoolsError, which names the nearest legal ones. `ruleset` defaults as it does for `Run`.
    """
    if isinstance(batch_size, bool) or not isinstance(batch_size, numbers.Real) or batch_size < 1 or batch_size % 1:
        raise MlptoolsError(f"the batch size is {batch_size!r}, expected a whole number of 1 or more")
    size, made = int(batch_size), settings.read_in_job()
    if chosen.get("global_batch_size", size) != size:
        raise MlptoolsError(f"the batch size is {size}, but global_batch_size is {chosen['global_batch_size']!r}")
    chosen = plain(chosen, "a setting")
    version, usage = ruleset or made.get("ruleset"), made.get("usage")
    rounds.having(benchmark, version, usage)
    subject = Subject(rounds.choose(version, usage, [benchmark], time.time() * 1000, legacy=False).ruleset, benchmark)
    require_legal(subject, size)
    solution = solve(subject, chosen | {"global_batch_size": size})
    if solution.problem:
        raise MlptoolsError(f"{benchmark} cannot pass at batch size {size} in {subject.ruleset}: {solution.problem}")
    for key in chosen.keys() - solution.values.keys() - {"seed"}:
        _query_unknown(key, solution)
    if size > (largest := max(reference_sizes(subject), default=size)):
        warn_on_rank_0(f"a result at batch size {size} fails the RCP check, as the largest reference is {largest}")
    return {"global_batch_size": size} | solution.values | chosen


def _query_unknown(key: str, solution: Solution) -> None:
    """Refuse a key that looks like a misspelt choice, and warn of any other that no round's rules name."""
    if upstream.is_named_by_a_rule(key):
        return
    if meant := nearest(key, solution.open_keys):
        raise MlptoolsError(f"the rules have no setting {key}; the nearest is {meant}")
    warn_on_rank_0(f"the rules have no setting {key}, so it is passed on unchecked")
