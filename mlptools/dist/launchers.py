"""Read a process's place in its job from the variables of one launcher."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from mlptools.errors import DistError


class Launcher(NamedTuple):
    name: str
    rank: str
    world_size: str
    local_rank: str
    local_size: str


def _prefixed(name: str, prefix: str) -> Launcher:
    return Launcher(name, f"{prefix}RANK", f"{prefix}SIZE", f"{prefix}LOCAL_RANK", f"{prefix}LOCAL_SIZE")


TORCHRUN = Launcher("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
OPEN_MPI = _prefixed("Open MPI", "OMPI_COMM_WORLD_")
HYDRA = Launcher("Hydra", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")
SRUN = Launcher("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE")
# Innermost first: Slurm's variables survive into the processes that torchrun or mpirun starts under it.
LAUNCHERS = (
    TORCHRUN,
    OPEN_MPI,
    HYDRA,
    _prefixed("MVAPICH2", "MV2_COMM_WORLD_"),
    SRUN,
)


class Placement(NamedTuple):
    """None stands for what the launcher does not say."""

    rank: int
    world_size: int | None
    local_rank: int | None
    local_size: int | None
    launcher: Launcher | None = None

    @property
    def may_be_one_machine(self) -> bool:
        return self.local_size in (None, self.world_size) and self.local_rank in (None, self.rank)

    def as_torchrun_variables(self) -> dict[str, str]:
        return {name: str(value) for name, value in zip(TORCHRUN[1:], self[:4], strict=True) if value is not None}


ALONE = Placement(0, 1, 0, 1)

_RANK_NAMES = tuple(map(os.fsencode, (*(each.rank for each in LAUNCHERS), TORCHRUN.world_size, SRUN.world_size)))
_last_rank: tuple[list[bytes | None], int] = ([], 0)


def launcher_rank() -> int:
    """Parsed again only when a variable that decides it has changed, as ssd_print asks on every call."""
    global _last_rank
    try:
        values = [*map(os.environ._data.get, _RANK_NAMES)]  # type: ignore[attr-defined]  # ten times quicker
    except AttributeError:
        return launcher_placement().rank
    if values != _last_rank[0] or not os.supports_bytes_environ:
        _last_rank = values, launcher_placement().rank
    return _last_rank[1]


def launcher_placement() -> Placement:
    environ = os.environ
    # sbatch sets SLURM_PROCID too, for its one process; only srun counts the tasks of a step.
    present = [each for each in LAUNCHERS if environ.get(each.world_size if each is SRUN else each.rank)]
    if not present:
        world_size = _number(environ, TORCHRUN.world_size, least=1) or 1
        if world_size > 1 and "SLURM_JOB_ID" not in environ:  # job scripts export it ahead of srun
            raise DistError(f"WORLD_SIZE is {world_size}, but RANK is not set; set both, or neither")
        local = _number(environ, TORCHRUN.local_rank), _number(environ, TORCHRUN.local_size, least=1)
        if local[0] is None and local[1] is None:
            return ALONE
        return _validated(Placement(0, 1, *local, TORCHRUN), in_world=False)

    first = _read(present[0], environ)
    # `srun --mpi=pmi2`, container hooks and Habana's import each copy only a part of another launcher's variables.
    for other in present[1:] if None in first else ():
        placement = _read(other, environ)
        if None not in placement and all(
            mine in (None, theirs) for mine, theirs in zip(first[:4], placement, strict=False)
        ):
            return placement
    return first


def _read(launcher: Launcher, environ: Mapping[str, str]) -> Placement:
    rank = _number(environ, launcher.rank)
    if rank is None:
        raise DistError(f"{launcher.world_size} is set, but {launcher.rank} is not")
    local_size = _tasks_on_this_node(environ) if launcher is SRUN else _number(environ, launcher.local_size, least=1)
    world_size = _number(environ, launcher.world_size, least=1)
    return _validated(Placement(rank, world_size, _number(environ, launcher.local_rank), local_size, launcher))


def _validated(placement: Placement, in_world: bool = True) -> Placement:
    assert placement.launcher
    names, values = placement.launcher._asdict(), placement._asdict()
    pairs = [("local_rank", "local_size")]
    pairs += [("rank", "world_size"), ("local_rank", "world_size"), ("local_size", "world_size")] * in_world
    for part, whole in pairs:
        if None not in (values[part], values[whole]) and values[part] - (part == "local_size") >= values[whole]:
            raise DistError(
                f"{names[part]} is {values[part]}, which does not fit {names[whole]}={values[whole]}; "
                "unset whichever is left over from another job"
            )
    return placement


def _number(environ: Mapping[str, str], name: str, least: int = 0) -> int | None:
    text = environ.get(name, "").strip()
    if not text or (text == "-1" and name == TORCHRUN.local_rank):  # the common way to say "not distributed"
        return None
    if not (text.isascii() and text.isdigit() and int(text) >= least):
        raise DistError(f"{name} is {text!r}, expected a whole number of {least} or more")
    return int(text)


def _tasks_on_this_node(environ: Mapping[str, str]) -> int | None:
    """Slurm lists them for all nodes, as in 2(x3),1."""
    text, node = environ.get(SRUN.local_size), _number(environ, "SLURM_NODEID")
    if not text:
        return None
    groups = [re.fullmatch(r"([0-9]+)(?:\(x([0-9]{1,6})\))?", group) for group in text.split(",")]
    if not all(groups):
        raise DistError(f"{SRUN.local_size} is {text!r}, expected counts such as 2(x3),1")
    counts = [int(group[1]) for group in groups if group for _ in range(int(group[2] or 1))]
    if node is None:
        return counts[0] if len(set(counts)) == 1 else None
    if node >= len(counts):
        raise DistError(f"SLURM_NODEID is {node}, which does not fit {SRUN.local_size}={text}")
    return counts[node]
