"""Bind this rank to its own cores and memory."""

import contextlib
import ctypes
import os
import platform
import sys
from pathlib import Path

from mlptools import environment, messages
from mlptools.distributed.launcher_variables import AGENT_STORE_VARIABLE, SRUN
from mlptools.distributed.placement import Placement
from mlptools.distributed.ranks import current_group, get_local_rank
from mlptools.errors import MlptoolsError
from mlptools.host import topology
from mlptools.host.accelerators import accelerator_nodes
from mlptools.host.defaults import announce
from mlptools.host.openmp import unpinned_mask
from mlptools.host.plan import Binding, plan_bindings
from mlptools.host.process import set_threads

SYSFS = Path("/sys")

_MPOL_DEFAULT, _MPOL_PREFERRED = 0, 1
# (set_mempolicy, get_mempolicy). libc has no wrappers, and containers often lack libnuma.
_POLICY_CALLS = {"x86_64": (238, 239), "aarch64": (237, 236), "ppc64le": (261, 260)}


def bind_cores_for_best_perf() -> dict[str, str]:
    """Give this local rank its own physical cores and memory node, near its GPU or HPU, and a thread for each core.

    It stays inside the mask that the cgroup and the launcher allow. Call it early: memory that is allocated
    already stays where it is.
    """
    binding, before = chosen_binding(), _mask_before_binding()
    bound: set[str] = set()
    while threads := set(os.listdir("/proc/self/task")) - bound:  # each call moves one thread, and more may start
        for thread in threads:
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), binding.cpus)
        bound |= threads
    changes = {"cpus": topology.format_cpu_list(binding.cpus)}
    # A second call, here or in a child process, must not divide this rank's share again.
    os.environ[environment.BOUND_CPUS] = f"{topology.format_cpu_list(before)} {changes['cpus']}"
    if binding.memory_node is not None and _prefer_memory(binding.memory_node):
        changes["memory_node"] = str(binding.memory_node)
    changes |= set_threads(binding.threads)
    announce(changes)
    return changes


def chosen_binding() -> Binding:
    """Return the cores and memory node that this rank would get, and change nothing."""
    if sys.platform != "linux":
        raise MlptoolsError(f"binding cores needs Linux's sysfs and sched_setaffinity; this is {sys.platform}")
    local_rank, placement, mask = get_local_rank(), current_group().placement(), _mask_before_binding()
    nodes = topology.read_nodes(SYSFS, mask, topology.allowed_memory_nodes())
    accelerators = accelerator_nodes(SYSFS)
    if not (local_size := _likely_local_size(placement, local_rank, len(accelerators))):
        messages.warn_once(
            "the cores are not divided, as the number of ranks on this machine is unknown; set LOCAL_WORLD_SIZE"
        )
        return Binding(tuple(sorted(mask)), None, 1)
    if _may_be_virtual(local_rank):
        local_rank = placement.rank % local_size  # torchrun gives a node consecutive ranks

    # With fewer accelerators in view than ranks, each rank sees its own, and not the others'.
    near = accelerators[:local_size] if len(accelerators) >= local_size else [None] * local_size
    sharers = _sharers_listed_by_srun(local_rank, local_size, mask)
    if not sharers and mask < (whole := _launchers_mask()):
        cores, (own,) = sum(len(node.cores) for node in nodes), plan_bindings(nodes, [near[local_rank]])
        # Other ranks may have been given the same mask, so this one's threads keep to its share of the machine.
        share = cores * len(whole) // (len(mask) * local_size)
        return Binding(tuple(sorted(mask)), own.memory_node, max(1, min(cores, share)))
    sharers = sharers or list(range(local_size))
    return plan_bindings(nodes, [near[rank] for rank in sharers])[sharers.index(local_rank)]


def _sharers_listed_by_srun(local_rank: int, local_size: int, mask: frozenset[int]) -> list[int]:
    """Return the local ranks to which srun gave this rank's mask, or none if a wrapper has changed it since."""
    masks = environment.read("SLURM_CPU_BIND_LIST").split(",")
    if environment.read(SRUN.local_rank) == str(local_rank) and len(masks) == local_size:
        with contextlib.suppress(ValueError):
            if int(masks[local_rank], 16) == sum(1 << cpu for cpu in mask):
                return [rank for rank, each in enumerate(masks) if each == masks[local_rank]]
    return []


def _launchers_mask() -> frozenset[int]:
    """Return the CPUs of a parent that is torchrun or mlptools' launcher, or else all that the cgroup allows."""
    with contextlib.suppress(OSError):
        # A parent that began with the rank's own variables is a wrapper, which may be bound already.
        is_wrapper = environment.at_start_of(os.getppid()).get("LOCAL_RANK") == os.environ.get("LOCAL_RANK")
        if AGENT_STORE_VARIABLE in os.environ and not is_wrapper:
            return frozenset(os.sched_getaffinity(os.getppid()))
    before = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {*before, *range(os.cpu_count() or 1)})  # of which Linux keeps the cgroup's
        return frozenset(os.sched_getaffinity(0))
    finally:
        os.sched_setaffinity(0, before)


def _may_be_virtual(local_rank: int) -> bool:
    """Tell whether this looks like `torchrun --virtual-local-rank`, which gives every rank one GPU and LOCAL_RANK=0."""
    has_one_gpu = len(environment.read("CUDA_VISIBLE_DEVICES").replace(",", " ").split()) == 1
    return local_rank == 0 and has_one_gpu and "TORCHELASTIC_RUN_ID" in os.environ


def _likely_local_size(placement: Placement, local_rank: int, accelerators: int) -> int | None:
    """Return the launcher's local size, else the number of accelerators, else the world size if it may be local."""
    if placement.local_size and placement.local_size > local_rank:
        return placement.local_size
    size = placement.world_size if placement.may_be_one_machine else None
    if accelerators > 1:
        size = min(accelerators, placement.world_size or accelerators)
    return size if size and size > local_rank else None


def _mask_before_binding() -> frozenset[int]:
    mask = unpinned_mask()
    before, _, after = os.environ.get(environment.BOUND_CPUS, "").partition(" ")
    return frozenset(topology.parse_cpu_list(before) if after == topology.format_cpu_list(mask) else mask)


def _prefer_memory(node: int) -> bool:
    """Ask Linux to prefer a memory node, and return whether that was set. A policy from numactl is kept.

    The node is preferred and not bound, so that memory spills over when it is full.
    """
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
