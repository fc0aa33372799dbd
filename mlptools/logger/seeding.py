"""Choose a run's seed, and say when the one in the log is not the one in use."""

import os
from typing import Any

from mlptools import environment
from mlptools.distributed.group import draw_seed
from mlptools.distributed.ranks import current_group, warn_on_rank_0
from mlptools.distributed.seeds import broadcast_seeds, seed_in_variable, seeds_in_use


def agreed_seed(asked: Any, among_settings: Any) -> int:
    """Return the seed for all ranks: the script's, else the launcher's, else a new one."""
    if None not in (asked, among_settings) and asked != among_settings:
        warn_on_rank_0(
            f"the seed is given as {asked} and, among the hyperparameters, as {among_settings}; {asked} is used"
        )
    own = among_settings if asked is None else asked
    if current_group().rank != 0 and (inherited := seed_in_variable(environment.RUN_SEED)) is not None:
        return broadcast_seeds(inherited) if current_group().is_joined else inherited  # rank 0 started this process
    launchers = seed_in_variable(environment.SEED)
    if None not in (own, launchers) and own != launchers:
        warn_on_rank_0(f"the script's seed, {own}, is used instead of the launcher's; runs must not share one")
    if own is None and launchers is not None and not current_group().is_joined:
        return launchers  # which every rank has, so it needs no group
    return broadcast_seeds(next(each for each in (own, launchers, draw_seed()) if each is not None))


def early_seed(given: int | None) -> int:
    """Return the script's seed, else the launcher's, else a new one, before a framework has made the ranks' group."""
    if given is not None:
        return given
    seed = agreed_seed(None, None) if environment.read(environment.SEED) else current_group().new_seed()
    os.environ[environment.CALLBACK_SEED] = str(seed)  # for the ranks that Lightning starts from this process
    return seed


def warn_of_other_seeds(logged: int) -> None:
    """Warn, once for each, of generators that were seeded again with something else than the logged seed."""
    for library, seed in seeds_in_use().items():
        if seed != logged:
            warn_on_rank_0(
                f"{library}'s seed {seed} is in use and not the logged seed, {logged}; "
                f"unless it derives from run.seed, pass seed={seed} to Run"
            )
