"""Spread work on many logs over the cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from mlptools.errors import CheckError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_FEWEST_PER_WORKER = 24  # below this, starting a worker costs more than it saves
_LARGEST_CHUNK = 32


def map_in_order(work: Callable[[_Item], _Result], items: Sequence[_Item], jobs: int | None) -> Iterator[_Result]:
    """Yield `work` of each item, in order, from `jobs` processes. With None, the cores and items decide how many."""
    if jobs is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        jobs = min(cores, len(items) // _FEWEST_PER_WORKER)
    jobs = min(jobs, len(items))
    if jobs < 2:
        yield from map(work, items)
        return

    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(jobs, initializer=_become_worker)
    done = 0
    try:
        for result in pool.map(work, items, chunksize=max(1, min(_LARGEST_CHUNK, len(items) // (4 * jobs)))):
            yield result
            done += 1
    except BrokenProcessPool:
        raise CheckError(
            f"a worker process died, perhaps killed for its memory, with {len(items) - done} of {len(items)} "
            "logs unchecked; try --jobs 1"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _become_worker() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    import multiprocessing
    import signal
    import threading

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
