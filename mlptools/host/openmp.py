"""See past OpenMP's binding, which pins the thread that imports torch to one place."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator

from mlptools.errors import import_extra

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


def unpinned_mask() -> frozenset[int]:
    """Return this process's CPUs, or all of OpenMP's places if that has pinned it to one of them."""
    mask = frozenset(os.sched_getaffinity(os.getpid()))
    places = _places() if _may_pin() else []
    return frozenset().union(*places) if mask in places[:1] else mask


@contextlib.contextmanager
def unpinned(imports_torch: bool = False) -> Iterator[None]:
    """Give those CPUs to the code inside, and so to the processes that it starts, after importing torch if asked."""
    masks = (os.sched_getaffinity(0), unpinned_mask()) if sys.platform == "linux" and _may_pin() else None
    if imports_torch:
        import_extra("torch", "torch")
    if masks is None:
        yield
        return
    os.sched_setaffinity(0, masks[1])
    try:
        yield
    finally:
        os.sched_setaffinity(0, masks[0])


def _may_pin() -> bool:
    return any(map(os.environ.get, _BINDING_VARIABLES))


def _places() -> list[frozenset[int]]:
    runtime = ctypes.CDLL(None)  # torch loads its OpenMP for the whole process
    places = []
    for place in range(runtime.omp_get_num_places() if hasattr(runtime, "omp_get_num_places") else 0):
        cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, cpus)
        places.append(frozenset(cpus))
    return places
