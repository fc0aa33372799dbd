"""Choose a seed that all ranks share before a framework has made their process group."""

import hashlib
import itertools
import os

import torch.distributed

from mlptools import environment
from mlptools.distributed.launcher_variables import LIGHTNING, SRUN
from mlptools.distributed.placement import launcher_placement
from mlptools.distributed.ranks import has_other_ranks
from mlptools.distributed.seeds import draw_seed
from mlptools.distributed.torch_group import usable_distributed
from mlptools.logger.seeding import agreed_seed

_STEP_VARIABLES = ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID")

_seeds_chosen = itertools.count()


def early_seed(given: int | None) -> int:
    """Return the script's seed, else the launcher's, else a new one that the ranks share where they can."""
    if given is not None:
        return given
    if environment.read(environment.SEED) or usable_distributed() or not has_other_ranks():
        seed = agreed_seed(None, None)
    else:
        seed = _new_seed_without_group()
    os.environ[environment.CALLBACK_SEED] = str(seed)
    return seed


def _new_seed_without_group() -> int:
    environ, placement, number = os.environ, launcher_placement(), next(_seeds_chosen)
    if placement.launcher is LIGHTNING and placement.local_rank and environment.CALLBACK_SEED in environ:
        return int(environ[environment.CALLBACK_SEED])
    if environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        # torchrun's own store is up before any rank is. The first rank to ask sets the seed, so none waits.
        address = environ["MASTER_ADDR"], int(environ["MASTER_PORT"])
        store = torch.distributed.TCPStore(*address)  # type: ignore[attr-defined]
        key = f"mlptools-seed/{environ.get('TORCHELASTIC_RESTART_COUNT')}/{number}"
        return int(store.compare_set(key, "", str(draw_seed())))
    if placement.launcher is SRUN:
        step = repr([number, *map(environ.get, _STEP_VARIABLES)])
        return int.from_bytes(hashlib.sha256(step.encode()).digest()[:4], "big") >> 1
    return draw_seed()
