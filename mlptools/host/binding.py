"""Bind this rank to its own cores and memory."""

import contextlib
import ctypes
import functools
import os
import platform
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from mlptools import messages
from mlptools.dist.claims import HYDRA, OPEN_MPI, SRUN
from mlptools.dist.ranks import get_local_rank, get_local_size
from mlptools.errors import MlptoolsError
from mlptools.host import topology
from mlptools.host.plan import Binding, plan_bindings
from mlptools.host.process import set_threads
from mlptools.host.settings import announce

SYSFS = Path("/sys")

_BOUND_BY = {
    "OMPI_MCA_orte_bound_at_launch": OPEN_MPI,
    "OMPI_MCA_prte_bound_at_launch": OPEN_MPI,
    "HYDRA_USER_PROVIDED_BINDING": HYDRA,
}
_MPOL_DEFAULT, _MPOL_PREFERRED = 0, 1
# (set_mempolicy, get_mempolicy). libc has no wrappers, and containers often lack libnuma.
_POLICY_CALLS = {"x86_64": (238, 239), "aarch64": (237, 236), "ppc64le": (261, 260)}


def bind_cores_for_best_perf() -> dict[str, str]:
    """Give this local rank its own physical cores and memory node, near its GPU or HPU, and a thread for each core.

    It stays inside the mask that the cgroup and the launcher allow. Call it early: memory that is allocated
    already stays where it is.
    """
    binding = chosen_binding()
    bound: set[str] = set()
    while threads := set(os.listdir("/proc/self/task")) - bound:  # each call moves one thread, and more may start
        for thread in threads:
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), binding.cpus)
        bound |= threads
    changes = {"cpus": topology.format_cpu_list(binding.cpus)}
    if binding.memory_node is not None and _prefer_memory(binding.memory_node):
        changes["memory_node"] = str(binding.memory_node)
    changes |= set_threads(binding.threads)
    announce(changes)
    return changes


def chosen_binding() -> Binding:
    if sys.platform != "linux":
        raise MlptoolsError(f"binding cores needs Linux's sysfs and sched_setaffinity; this is {sys.platform}")
    local_rank, local_size = get_local_rank(), get_local_size()
    mask = _first_mask(os.getpid())
    sharers = ranks_sharing_mask(os.environ, local_rank, local_size, mask, os.cpu_count() or len(mask))
    near = topology.accelerator_nodes(SYSFS, local_size)
    nodes = topology.read_nodes(SYSFS, mask, topology.allowed_memory_nodes())
    return plan_bindings(nodes, [near[rank] for rank in sharers])[sharers.index(local_rank)]


@functools.cache
def _first_mask(pid: int) -> frozenset[int]:
    """Remembered, or a second call would divide this rank's share again."""
    return frozenset(os.sched_getaffinity(pid))


def ranks_sharing_mask(
    environ: Mapping[str, str], local_rank: int, local_size: int, mask: Collection[int], cpu_count: int
) -> list[int]:
    """All local ranks, unless the launcher has bound them apart: then a mask must not be divided among all."""
    everyone = list(range(local_size))
    masks = environ.get("SLURM_CPU_BIND_LIST", "").split(",")
    if environ.get(SRUN.local_rank) == str(local_rank) and len(masks) == local_size:
        return [rank for rank in everyone if masks[rank] == masks[local_rank]]
    if any(sign in environ and environ.get(mpi.local_rank) == str(local_rank) for sign, mpi in _BOUND_BY.items()):
        places = max(1, cpu_count // len(mask))  # cores or sockets, which it deals out in turn
        return [rank for rank in everyone if rank % places == local_rank % places]
    return everyone


def _prefer_memory(node: int) -> bool:
    """Preferred and not bound, so that a full node spills over. A policy from numactl is kept."""
    if platform.machine() not in _POLICY_CALLS:
        messages.warn(f"memory is not bound: mlptools does not know set_mempolicy on {platform.machine()}")
        return False
    set_policy, get_policy = map(ctypes.c_long, _POLICY_CALLS[platform.machine()])
    syscall, mode, zero = ctypes.CDLL(None, use_errno=True).syscall, ctypes.c_int(), ctypes.c_ulong(0)
    if syscall(get_policy, ctypes.byref(mode), None, zero, None, zero) == 0 and mode.value != _MPOL_DEFAULT:
        return False
    words = (ctypes.c_ulong * (node // 64 + 2))()
    words[node // 64] = 1 << node % 64
    if syscall(set_policy, ctypes.c_long(_MPOL_PREFERRED), words, ctypes.c_ulong(64 * len(words))) != 0:
        messages.warn(f"memory is not bound to node {node}: set_mempolicy: {os.strerror(ctypes.get_errno())}")
        return False
    return True
