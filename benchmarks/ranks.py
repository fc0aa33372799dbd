"""A timed barrier and the roll call with many simulated ranks on a real store: python -m benchmarks.ranks [RANKS]

Each rank is a thread with a connection of its own, in one of several processes. The store is here, on loopback.
"""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

from mlptools import DistError
from mlptools.distributed import meeting, rendezvous
from mlptools.distributed.master_address import LOOPBACK

_TIMEOUT_SECONDS = 20
_FAULT = f"did not come within {_TIMEOUT_SECONDS} s"
_RANKS_PER_HOST = 8
_RANKS_PER_PROCESS = 250  # with many more threads, the time goes into handing over the GIL


def barrier(store: Any, rank: int, size: int) -> None:
    meeting.meet(store, "barrier", rank, range(size), _TIMEOUT_SECONDS, _FAULT)


def roll_call(store: Any, rank: int, size: int) -> None:
    meeting.roll_call(store, rank, size, f"node{rank // _RANKS_PER_HOST}", _TIMEOUT_SECONDS, _FAULT)


def simulate(pipe: Connection, ranks: Sequence[int], size: int) -> None:
    """Connect `ranks` to the store, then make each call that the pipe asks for and send back the distinct answers."""
    from torch.distributed import TCPStore

    def answer(rank: int) -> str:
        try:
            call(stores[rank], rank, size)
        except DistError as error:
            return str(error)
        return "all came"

    sys.setswitchinterval(1)
    port = pipe.recv()
    with ThreadPoolExecutor(len(ranks)) as pool:
        stores = dict(pool.map(lambda rank: (rank, TCPStore(LOOPBACK, port)), ranks))
        pipe.send(None)
        while request := pipe.recv():
            call, absent = request
            pipe.send({*pool.map(answer, [rank for rank in ranks if rank != absent])})


def ask_all(pipes: Sequence[Connection], request: Any) -> list[Any]:
    for pipe in pipes:
        pipe.send(request)
    return [pipe.recv() for pipe in pipes]


def main(size: int = 10_000) -> None:
    os.environ["TORCH_CPP_LOG_LEVEL"] = "ERROR"  # or each rank that times out prints two warnings
    import torch.distributed  # noqa: F401  # once, ahead of the forks

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= most_files < size + 500:
        sys.exit(f"{size:,} ranks need as many open files, but the hard limit is {most_files:,}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (size + 500, most_files))
    pipes = []
    for first in range(0, size, _RANKS_PER_PROCESS):
        ours, theirs = multiprocessing.Pipe()
        ranks = range(size)[first : first + _RANKS_PER_PROCESS]
        multiprocessing.get_context("fork").Process(target=simulate, args=(theirs, ranks, size), daemon=True).start()
        theirs.close()
        pipes.append(ours)
    host = rendezvous.host_store(LOOPBACK, 0, _TIMEOUT_SECONDS, size)
    ask_all(pipes, host.port)

    for absent in (None, size * 2 // 3):
        for name, call in (("Timed barrier", barrier), ("Roll call", roll_call)):
            began, cpu_before = time.perf_counter(), time.process_time()
            answers = set().union(*ask_all(pipes, (call, absent)))
            took, cpu = time.perf_counter() - began, time.process_time() - cpu_before
            label = f"{name}, {size:,} ranks" + (", one absent" if absent else "")
            print(f"{label:<42} {took:>6.2f} s, store {cpu:.2f} s, {host.store.num_keys()} keys: {answers}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
