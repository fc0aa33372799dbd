"""Which local ranks share this rank's CPU mask, whatever launcher or wrapper set it."""

import contextlib
import os
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mlptools import environment
from mlptools.distributed.launcher_variables import SRUN, number_or_none

_PROC = Path("/proc")
_SETTLING_SECONDS = 2.0  # for ranks that their launcher or wrapper has yet to start or bind


class Neighbours(NamedTuple):
    """The CPU masks of this rank's launcher and of the other ranks that it started on this machine."""

    launcher_mask: frozenset[int]
    masks: dict[int, frozenset[int]]  # by local rank, of the other ranks that can be seen


def find_neighbours(variable: str | None, local_size: int | None, mask: frozenset[int]) -> Neighbours:
    """Look at this rank's launcher and the other ranks that it started, whose local ranks are in `variable`."""
    launcher = os.getpid()
    mine = _local_rank_of(launcher, variable) if variable else None
    if variable is None or mine is None:  # set within Python, so no other process shows it
        return Neighbours(mask, {})
    while _local_rank_of(launcher, variable) == mine and (parent := _parent_of(launcher)):
        launcher = parent
    launcher_mask = _mask_of(launcher) or mask
    deadline = time.monotonic() + _SETTLING_SECONDS
    while True:
        masks = {rank: theirs for rank, theirs in _masks_under(launcher, variable).items() if rank != mine}
        settled = sum(not theirs > mask for theirs in masks.values())
        if mask >= launcher_mask or settled + 1 >= (local_size or 1) or time.monotonic() > deadline:
            return Neighbours(launcher_mask, masks)
        time.sleep(0.05)


def ranks_sharing_mask(
    environ: Mapping[str, str],
    local_rank: int,
    mask: frozenset[int],
    neighbours: Neighbours,
    has_accelerator_here: Sequence[bool | None],
) -> list[int] | None:
    """Return the local ranks among which `mask` is to be divided, or None if that cannot be told.

    `has_accelerator_here` says of each local rank whether its accelerator is on a memory node of the mask.
    """
    everyone = range(len(has_accelerator_here))
    # A rank that shares the mask may have taken its part of it already.
    seen = {rank: theirs <= mask for rank, theirs in neighbours.masks.items() if not theirs > mask} | {local_rank: True}
    if all(rank in seen for rank in everyone):
        return [rank for rank in everyone if seen[rank]]
    listed = _masks_listed_by_srun(environ, local_rank, len(everyone), mask)
    if listed:
        return [rank for rank in everyone if listed[rank] == listed[local_rank]]
    if mask >= neighbours.launcher_mask:
        return [rank for rank in everyone if seen.get(rank, True)]
    if len(mask) * len(everyone) <= len(neighbours.launcher_mask):  # there is room for one such mask a rank
        return [rank for rank in everyone if seen.get(rank, False)]
    if has_accelerator_here[local_rank] and None not in has_accelerator_here:
        return [rank for rank in everyone if seen.get(rank, has_accelerator_here[rank])]
    return None


def _masks_listed_by_srun(
    environ: Mapping[str, str], local_rank: int, local_size: int, mask: Collection[int]
) -> list[str]:
    """Return each local task's mask, unless a wrapper has changed this one's since."""
    masks = environ.get("SLURM_CPU_BIND_LIST", "").split(",")
    if environ.get(SRUN.local_rank) == str(local_rank) and len(masks) == local_size:
        with contextlib.suppress(ValueError):
            if int(masks[local_rank], 16) == sum(1 << cpu for cpu in mask):
                return masks
    return []


def _masks_under(launcher: int, variable: str) -> dict[int, frozenset[int]]:
    """Return the narrowest mask of each local rank's processes: a wrapper script may stay unbound above its child."""
    children: dict[int | None, list[int]] = {}
    for path in _PROC.glob("[0-9]*"):
        children.setdefault(_parent_of(int(path.name)), []).append(int(path.name))
    masks: dict[int, frozenset[int]] = {}
    waiting = children.pop(launcher, [])
    while waiting:
        pid = waiting.pop()
        waiting += children.pop(pid, [])
        if (rank := _local_rank_of(pid, variable)) is not None and (mask := _mask_of(pid)):
            masks[rank] = min(masks.get(rank, mask), mask, key=len)
    return masks


def _local_rank_of(pid: int, variable: str) -> int | None:
    try:
        return number_or_none(environment.at_start_of(pid), variable)
    except OSError:
        return None


def _parent_of(pid: int) -> int | None:
    fields = _read(pid, "stat").rpartition(")")[2].split()  # after the name, which may hold spaces
    return int(fields[1]) if fields else None


def _mask_of(pid: int) -> frozenset[int]:
    try:
        return frozenset(os.sched_getaffinity(pid))
    except OSError:
        return frozenset()


def _read(pid: int, name: str) -> str:
    """Return a process's file, or nothing if the process has ended or is another user's."""
    try:
        return os.fsdecode((_PROC / str(pid) / name).read_bytes())
    except OSError:
        return ""
