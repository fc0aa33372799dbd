"""Choose the seed that a job's ranks share: the script's, else the launcher's, else a new one."""

import hashlib
import itertools
import math
import operator
import os
import random
from typing import TYPE_CHECKING, Any

from mlptools import environment, messages
from mlptools.distributed.collectives import first_and_least, from_rank_0
from mlptools.distributed.devices import named_accelerator
from mlptools.distributed.launcher_variables import (
    AGENT_STORE_VARIABLE,
    LIGHTNING,
    OPEN_MPI,
    SRUN,
    Launcher,
    attempt_name,
)
from mlptools.distributed.placement import launcher_placement
from mlptools.distributed.ranks import current_group, warn_on_rank_0
from mlptools.errors import MlptoolsError, import_extra

if TYPE_CHECKING:
    import torch

_ALLOWED = "a whole number from 0 to 2**64 - 1"
# What a launcher gives all the ranks of one job, and no other job.
_JOB_VARIABLES: dict[Launcher | None, tuple[str, ...]] = {
    SRUN: ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID"),
    OPEN_MPI: ("OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE"),
}

_last_new_seeds: dict[tuple[int, int | None], int] = {}  # by the process, and the seed that it was given
_early_seeds = itertools.count()


def draw_seed() -> int:
    """Return a new seed from the system. It has 31 bits, which numpy.random.seed and Gaudi both take unchanged."""
    return random.SystemRandom().getrandbits(31)


def broadcast_seeds(seed: int | None, device: "torch.device | str | int | None" = None, use_hpu: bool = False) -> int:
    """Return rank 0's seed on every rank. On HPU it is reduced modulo 2**31.

    The first None stands for the seed of the open run or of the launcher, or else for a new one. Each later None gives
    another seed, which follows from the one before.
    If any rank passes something else than None or a whole number from 0 to 2**64 - 1, every rank raises.
    """
    group, named = current_group(), named_accelerator(device, use_hpu)
    modulus, given = 1 << (named or group.accelerator()).seed_bits, None
    try:
        given = _given_seed() if seed is None else None
        own, fault = (_next_seed(given) if seed is None else validated(seed)) % modulus, None
    except (TypeError, ValueError, MlptoolsError) as error:
        own, fault = None, error
    with group.waiting_in("broadcast_seeds()"):
        _, shared, (refused,) = first_and_least(own, [group.rank if fault else math.inf], device=named)
    if fault:
        raise fault
    if refused != math.inf:
        raise ValueError(f"rank {int(refused)} was given a seed that is not {_ALLOWED}")
    if given is None and not group.is_joined and group.has_other_ranks():
        messages.warn("the seed was not shared: the ranks have no process group yet; call setup_dist() first")
    return int(shared)


def seed_of_run(asked: Any, among_settings: Any) -> int:
    """Return a run's seed on every rank. `among_settings` is the one among its hyperparameters, if any."""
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


def early_seed(asked: int | None, among_settings: int | None = None) -> int:
    """Return a run's seed as `seed_of_run` does, although a framework may not have made the ranks' group yet."""
    if (own := among_settings if asked is None else asked) is not None:
        return own
    if environment.read(environment.SEED):
        seed = seed_of_run(None, None)
    elif current_group().is_joined or not current_group().has_other_ranks():
        seed = from_rank_0(draw_seed())
    else:
        seed = _new_seed_without_group()
    os.environ[environment.CALLBACK_SEED] = str(seed)  # for the ranks that Lightning starts from this process
    return seed


def seed_in_variable(name: str) -> int | None:
    """Return the seed in an environment variable, or None if it is not set."""
    text = environment.read(name)
    if text and not (text.isascii() and text.isdigit() and int(text) < 2**64):
        raise MlptoolsError(f"{name} is {text!r}, expected {_ALLOWED}")
    return int(text) if text else None


def validated(seed: Any, name: str = "seed") -> int:
    """Return a seed as an int, or raise TypeError or ValueError with its `name`."""
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise TypeError(f"the {name} is {seed!r}, expected {_ALLOWED}")
    number = operator.index(seed)
    if not 0 <= number < 2**64:
        raise ValueError(f"the {name} is {number}, expected {_ALLOWED}")
    return number


def _given_seed() -> int | None:
    of_run = seed_in_variable(environment.RUN_SEED)
    return seed_in_variable(environment.SEED) if of_run is None else of_run


def _next_seed(given: int | None) -> int:
    key = os.getpid(), given
    if key in _last_new_seeds:
        # This step has the full period, so no seed comes twice.
        _last_new_seeds[key] = (1_103_515_245 * _last_new_seeds[key] + 12_345) % 2**31
    else:
        _last_new_seeds[key] = draw_seed() if given is None else given
    return _last_new_seeds[key]


def _new_seed_without_group() -> int:
    """Return a new seed, which the ranks share if their launcher gives them a way."""
    placement, number = launcher_placement(), next(_early_seeds)
    if placement.launcher is LIGHTNING and placement.local_rank and environment.read(environment.CALLBACK_SEED):
        return int(environment.read(environment.CALLBACK_SEED))
    if os.environ.get(AGENT_STORE_VARIABLE) == "True":
        # torchrun's own store is up before any rank is. The first rank to ask sets the seed, so none waits.
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        store = import_extra("torch.distributed", "torch").TCPStore(*address)
        return int(store.compare_set(f"mlptools-seed/{attempt_name()}/{number}", "", str(draw_seed())))
    if any(names := list(map(os.environ.get, _JOB_VARIABLES.get(placement.launcher, ())))):
        return int.from_bytes(hashlib.sha256(repr([number, *names]).encode()).digest()[:4], "big") >> 1
    return draw_seed()
