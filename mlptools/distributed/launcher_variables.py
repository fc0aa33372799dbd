"""The launchers that are known, what each says of this process's rank, and which of them to believe."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from mlptools import messages
from mlptools.errors import DistError


class Launcher(NamedTuple):
    """The names of a launcher's variables. A name is empty where it has no such variable."""

    name: str
    rank: str
    world_size: str
    local_rank: str
    local_size: str


def _prefixed(name: str, prefix: str) -> Launcher:
    return Launcher(name, f"{prefix}RANK", f"{prefix}SIZE", f"{prefix}LOCAL_RANK", f"{prefix}LOCAL_SIZE")


TORCHRUN = Launcher("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
DEEPSPEED = TORCHRUN._replace(name="DeepSpeed", local_size="LOCAL_SIZE")
LIGHTNING = TORCHRUN._replace(name="Lightning", rank="NODE_RANK")
OPEN_MPI = _prefixed("Open MPI", "OMPI_COMM_WORLD_")
HYDRA = Launcher("Hydra", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")
CRAY_PMI = _prefixed("Cray PMI", "PMI_")
MVAPICH2 = _prefixed("MVAPICH2", "MV2_COMM_WORLD_")
PALS = Launcher("Cray PALS", "PALS_RANKID", "", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE")
FLUX = Launcher("Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID", "")
JSRUN = _prefixed("jsrun", "JSM_NAMESPACE_")
PMIX = Launcher("PMIx", "PMIX_RANK", "", "", "")
SRUN = Launcher("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE")

# Innermost first: a launcher's variables survive into the processes that another starts under it.
LAUNCHERS = (TORCHRUN, DEEPSPEED, LIGHTNING, OPEN_MPI, HYDRA, CRAY_PMI, MVAPICH2, PALS, FLUX, JSRUN, PMIX, SRUN)
SHARING_TORCHRUNS_NAMES = (TORCHRUN, DEEPSPEED, LIGHTNING)
# Scripts say "not distributed" by setting these to -1.
_UNSET_BY_MINUS_ONE = (*TORCHRUN[1:], LIGHTNING.rank)

AGENT_STORE_VARIABLE = "TORCHELASTIC_USE_AGENT_STORE"  # "True": the launcher hosts the store, not rank 0


class Claim(NamedTuple):
    """What one launcher's variables say. The world size is None where it is absent or malformed."""

    launcher: Launcher
    rank: int
    world_size: int | None
    is_exact: bool = True

    def agrees_with(self, other: "Claim") -> bool:
        """Tell whether two claims give the same rank, and the same world size where both give one."""
        sizes = self.world_size, other.world_size
        return self.rank == other.rank and (None in sizes or sizes[0] == sizes[1])


class MalformedVariable(DistError):
    """A launcher's variable does not hold what it should."""

    variable: str


def read_number(environ: Mapping[str, str], name: str, least: int = 0) -> int | None:
    """Return the variable's value, or None if it is unset. Raise MalformedVariable for anything else."""
    text = environ.get(name, "").strip()
    if not text or (text == "-1" and name in _UNSET_BY_MINUS_ONE):
        return None
    if text.isascii() and text.isdigit() and len(text) < 19 and int(text) >= least:
        return int(text)
    error = MalformedVariable(f"{name} is {text!r}, expected a whole number of {least} or more")
    error.variable = name
    raise error


def number_or_none(environ: Mapping[str, str], name: str, least: int = 0) -> int | None:
    """Return the variable's value, or None if it is unset or malformed."""
    try:
        return read_number(environ, name, least)
    except MalformedVariable:
        return None


def attempt_name() -> str:
    """Return what tells this attempt from those before a restart by torchrun, whose store outlives them.

    Each node counts only the restarts that it caused, so the count is of no use between several.
    """
    is_one_node = os.environ.get("GROUP_WORLD_SIZE", "1") == "1"
    return os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") if is_one_node else "any"


def is_set_by_hand(claim: Claim, environ: Mapping[str, str]) -> bool:
    """Tell whether a script or a container's hook set torchrun's variables, and not torchrun itself."""
    return claim.launcher is TORCHRUN and "TORCHELASTIC_RUN_ID" not in environ


def believed_claims(environ: Mapping[str, str]) -> list[Claim]:
    """Return the claim of the innermost launcher, then those that agree with it. Warn of any that contradicts it."""
    claims = _claims(environ)
    believed = [claim for claim in claims if claim.agrees_with(claims[0])]
    for other in claims:
        if other not in believed and not _may_be_inside(claims[0], other, environ):
            messages.warn_once(
                f"two launchers disagree: {_in_words(claims[0], environ)}, but {_in_words(other, environ)}; "
                f"going by {claims[0].launcher.rank}, so unset any leftover"
            )
            break
    return believed


def _claims(environ: Mapping[str, str]) -> list[Claim]:
    """Return what each launcher says, innermost first, without the variables that only copy another's."""
    # sbatch sets SLURM_PROCID too, for its one process; only srun counts the tasks of a step.
    step = _claim(SRUN, environ) if environ.get(SRUN.world_size) else None
    others = (each for each in LAUNCHERS if each not in (*SHARING_TORCHRUNS_NAMES, SRUN))
    outer = [claim for each in others if (claim := _claim(each, environ))]
    if step:  # `srun --mpi=` gives each task PMI's or PMIx's rank too
        outer = [claim for claim in outer if claim.launcher.local_rank in environ or not claim.agrees_with(step)]
    is_one_task = step is not None and step.world_size == 1
    steps = [step] if step else []

    own = _claim(DEEPSPEED if _is_deepspeed(environ) else TORCHRUN, environ)
    if own and is_set_by_hand(own, environ) and _is_the_nodes_rank(own, environ):
        own = None
    if own and not (is_one_task and _copies_one_task(own, outer, environ)):
        return [own, *outer, *steps]
    if own:
        return outer + steps
    if _is_lightning(outer if is_one_task else outer + steps, environ):
        return [_lightning_claim(environ, step), *outer, *steps]
    return outer + steps


def _claim(launcher: Launcher, environ: Mapping[str, str]) -> Claim | None:
    rank = read_number(environ, launcher.rank)
    return None if rank is None else Claim(launcher, rank, number_or_none(environ, launcher.world_size, least=1))


def _is_deepspeed(environ: Mapping[str, str]) -> bool:
    return (
        DEEPSPEED.local_size in environ
        and "TORCHELASTIC_RUN_ID" not in environ
        and ("CROSS_RANK" in environ or TORCHRUN.local_size not in environ)
    )


def _is_the_nodes_rank(own: Claim, environ: Mapping[str, str]) -> bool:
    """Tell whether RANK is left from a node's first process. Lightning's launcher overwrites every variable but it."""
    node, local_rank = number_or_none(environ, LIGHTNING.rank), number_or_none(environ, LIGHTNING.local_rank)
    return own.world_size != 1 and node is not None and own.rank in (0, node) and bool(local_rank)


def _copies_one_task(own: Claim, others: list[Claim], environ: Mapping[str, str]) -> bool:
    """Tell whether RANK only repeats that of a one-task step, in which another launcher started this process."""
    if own.rank or not others or not is_set_by_hand(own, environ):
        return False
    return own.world_size in (None, 1, others[0].world_size)


def _is_lightning(others: list[Claim], environ: Mapping[str, str]) -> bool:
    """Tell whether Lightning's launcher, which sets no RANK, is the innermost."""
    node, local_rank = number_or_none(environ, LIGHTNING.rank), number_or_none(environ, LIGHTNING.local_rank)
    world_size = number_or_none(environ, LIGHTNING.world_size) or 1
    has_all = node is not None and local_rank is not None and world_size > 1
    if not others:
        # A batch script may export WORLD_SIZE ahead of srun; elsewhere it means that other ranks exist.
        is_first = world_size > 1 and (node, local_rank) != (None, None) and "SLURM_JOB_ID" not in environ
        return bool(has_all or node or local_rank or is_first)
    # Scripts also export the three for processes that another launcher started, and that one knows the rank.
    return has_all and not any(
        other.world_size == world_size
        or (other.world_size is None and number_or_none(environ, other.launcher.local_rank) in (None, local_rank))
        for other in others
    )


def _lightning_claim(environ: Mapping[str, str], step: Claim | None) -> Claim:
    """Work out the rank from the node's. Where nodes may be of several sizes, it is still 0 only for rank 0."""
    node, local_rank = read_number(environ, LIGHTNING.rank), read_number(environ, LIGHTNING.local_rank) or 0
    world_size = number_or_none(environ, LIGHTNING.world_size, least=1)
    if node is None and world_size is None:
        messages.warn_once(f"LOCAL_RANK is {local_rank} and RANK is not set, so this is taken not to be rank 0")
    if not node:
        return Claim(LIGHTNING, local_rank, world_size)
    total = world_size or 0
    sizes = [size for size in range(local_rank + 1, total // (node + 1) + 1) if total % size == 0]
    told = number_or_none(environ, LIGHTNING.local_size), total // (step.world_size or 1) if step else None
    sizes = [size for size in told if size is not None and size in sizes][:1] or sizes
    return Claim(LIGHTNING, node * max(sizes, default=local_rank + 1) + local_rank, world_size, len(sizes) == 1)


def _may_be_inside(inner: Claim, outer: Claim, environ: Mapping[str, str]) -> bool:
    """Tell whether the two differ because a process of the outer launcher started the inner one."""
    if inner.launcher in SHARING_TORCHRUNS_NAMES and not is_set_by_hand(inner, environ):
        return True
    inner_size, outer_size = inner.world_size or 0, outer.world_size or 0
    if outer.launcher is SRUN:  # an inner size of 1 makes its tasks independent on purpose
        return 1 in (inner_size, outer_size) or inner_size > outer_size
    return 0 < outer_size < inner_size and inner.rank * outer_size // inner_size == outer.rank


def _in_words(claim: Claim, environ: Mapping[str, str]) -> str:
    names = (name for name in (claim.launcher.rank, claim.launcher.world_size) if name in environ)
    return " ".join(f"{name}={environ[name]}" for name in names) + f" ({claim.launcher.name})"
