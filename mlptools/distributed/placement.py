"""Read a process's place in its job from its launcher's variables."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from mlptools import messages
from mlptools.distributed.launcher_variables import (
    FLUX,
    LIGHTNING,
    PMIX,
    SHARING_TORCHRUNS_NAMES,
    SRUN,
    TORCHRUN,
    Claim,
    Launcher,
    believed_claims,
    is_set_by_hand,
    number_or_none,
    read_number,
)
from mlptools.errors import DistError


class Placement(NamedTuple):
    """A process's place in its job. None stands for what the launcher does not say, or says wrongly."""

    rank: int
    world_size: int | None
    local_rank: int | None
    local_size: int | None
    launcher: Launcher | None = None
    rank_is_exact: bool = True  # otherwise it is only known not to be 0
    local_rank_problem: str | None = None  # raised only to those who ask for the value
    local_size_problem: str | None = None

    @property
    def may_be_one_machine(self) -> bool:
        """Whether nothing that is known rules out that all ranks are on this machine."""
        return self.local_size in (None, self.world_size) and self.local_rank in (None, self.rank)

    def as_torchrun_variables(self) -> dict[str, str]:
        return {name: str(value) for name, value in zip(TORCHRUN[1:], self[:4], strict=True) if value is not None}


def launcher_placement() -> Placement:
    """Return this process's place as its launcher gives it. Raise DistError for a bad rank or world size."""
    environ = os.environ
    claims = believed_claims(environ)
    world_size = _world_size(claims, environ)
    if not claims:
        alone = _with_local_values(Placement(0, None, None, None), [TORCHRUN], environ)
        return alone._replace(world_size=1, local_rank=0, local_size=alone.local_size or 1)
    # `srun --mpi=pmi2`, container hooks and Habana's import each copy only a part of another launcher's variables.
    launchers = [claim.launcher for claim in claims]
    launcher = max(launchers, key=lambda each: sum(name in environ for name in each[1:]))
    placement = Placement(claims[0].rank, world_size, None, None, launcher, claims[0].is_exact)
    return _with_local_values(placement, _local_sources(claims, environ), environ)


def placement_as(rank: int, world_size: int) -> Placement:
    """Return the placement of that rank, with the launcher's local values if it describes the same job."""
    try:
        launched = launcher_placement()
    except DistError:
        return Placement(rank, world_size, None, None)
    is_same_rank = launched.rank == rank if launched.rank_is_exact else rank != 0
    if is_same_rank and launched.world_size in (None, world_size):
        return launched._replace(rank=rank, world_size=world_size, rank_is_exact=True)
    return Placement(rank, world_size, None, None)


def _world_size(claims: list[Claim], environ: Mapping[str, str]) -> int | None:
    if not claims:
        if environ.get(SRUN.world_size):
            raise DistError(f"{SRUN.world_size} is set, but {SRUN.rank} is not")
        size = read_number(environ, TORCHRUN.world_size, least=1) or 1
        if size > 1 and "SLURM_JOB_ID" not in environ:  # job scripts export it ahead of srun
            rank = repr(environ[TORCHRUN.rank]) if environ.get(TORCHRUN.rank) else "not set"
            raise DistError(f"WORLD_SIZE is {size}, but RANK is {rank}; set both, or neither")
        return 1
    first = claims[0]
    for claim in claims:
        if world_size := read_number(environ, claim.launcher.world_size, least=1):
            if first.rank >= world_size:
                name = "the rank" if first.launcher is LIGHTNING else first.launcher.rank
                raise DistError(_misfit(name, first.rank, claim.launcher.world_size, world_size))
            return world_size
    # PALS and PMIx give no size, so their users export one.
    exported = number_or_none(environ, TORCHRUN.world_size) or 0
    return exported if exported > max(first.rank, 1) else None


def _local_sources(claims: list[Claim], environ: Mapping[str, str]) -> list[Launcher]:
    """Return the launchers to ask for local values. One that started the process knows better than a script."""
    if claims and claims[0].launcher in SHARING_TORCHRUNS_NAMES and not is_set_by_hand(claims[0], environ):
        return [claims[0].launcher]
    launchers = [claim.launcher for claim in sorted(claims, key=lambda claim: is_set_by_hand(claim, environ))]
    # PMIx gives no local values, so its users export them.
    return [*launchers, TORCHRUN] if launchers == [PMIX] else launchers


def _with_local_values(placement: Placement, sources: list[Launcher], environ: Mapping[str, str]) -> Placement:
    ranked = [each for each in sources if environ.get(each.local_rank)]
    sized = [each for each in sources if environ.get(each.local_size)]
    local_rank = local_size = rank_problem = size_problem = None
    try:
        local_rank = read_number(environ, ranked[0].local_rank) if ranked else None
    except DistError as error:
        rank_problem = str(error)
    try:
        local_size = _local_size(sized[0], environ) if sized else None
    except DistError as error:
        size_problem = str(error)

    if local_rank is None and placement.launcher is LIGHTNING:  # a node's first process has none until `fit`
        local_rank = 0
    if local_rank is not None:
        _warn_of_other_local_ranks(local_rank, ranked, environ)

    world_size, world_name = placement.world_size, (placement.launcher or TORCHRUN).world_size or TORCHRUN.world_size
    if local_size and world_size and local_size > world_size:
        size_problem = _misfit(sized[0].local_size, local_size, world_name, world_size)
    if local_rank and local_size and local_rank >= local_size:
        rank_problem = size_problem = _misfit(ranked[0].local_rank, local_rank, sized[0].local_size, local_size)
    elif local_rank and world_size and local_rank >= world_size:
        rank_problem = _misfit(ranked[0].local_rank, local_rank, world_name, world_size)
    if FLUX in sources and environ.get("FLUX_JOB_NNODES") == "1":  # it gives no local size
        local_size = local_size or world_size
    if world_size == 1:  # whatever a wrapper guessed
        local_size, size_problem = 1, None
    return placement._replace(
        local_rank=local_rank,
        local_size=None if size_problem else local_size,
        local_rank_problem=rank_problem,
        local_size_problem=size_problem,
    )


def _warn_of_other_local_ranks(local_rank: int, ranked: list[Launcher], environ: Mapping[str, str]) -> None:
    for other in ranked[1:]:
        if (theirs := number_or_none(environ, other.local_rank)) not in (None, local_rank):
            messages.warn_once(
                f"two launchers disagree: {ranked[0].local_rank}={local_rank} ({ranked[0].name}), "
                f"but {other.local_rank}={theirs} ({other.name}); going by {ranked[0].local_rank}"
            )


def _misfit(part: str, value: int, whole: str, limit: int) -> str:
    return f"{part} is {value}, which does not fit {whole}={limit}; unset whichever is left over from another job"


def _local_size(launcher: Launcher, environ: Mapping[str, str]) -> int | None:
    if launcher is not SRUN:
        return read_number(environ, launcher.local_size, least=1)
    # Slurm lists the tasks of all nodes, as in 2(x3),1.
    text, node = environ[SRUN.local_size], read_number(environ, "SLURM_NODEID")
    groups = [re.fullmatch(r"([0-9]{1,9})(?:\(x([0-9]{1,6})\))?", group) for group in text.split(",")]
    if not all(groups):
        raise DistError(f"{SRUN.local_size} is {text!r}, expected counts such as 2(x3),1")
    counts = [int(group[1]) for group in groups if group for _ in range(int(group[2] or 1))]
    if node is None:
        return counts[0] if len(set(counts)) == 1 else None
    if node >= len(counts):
        raise DistError(f"SLURM_NODEID is {node}, which does not fit {SRUN.local_size}={text}")
    return counts[node]
