"""Runs functions of a test program, each on newly forked ranks: python PROGRAM FUNCTION,... KIND RANKS [NODES].

It also hides how real and simulated devices differ, so that one program serves both.
"""

import contextlib
import gc
import importlib
import os
import socket
import sys
import time
from unittest import mock

import torch

NAMES, KIND, RANKS = sys.argv[1].split(","), sys.argv[2], int(sys.argv[3])
NODES = int(sys.argv[4]) if sys.argv[4:] else 1
LOCAL_SIZE = RANKS // NODES
del sys.argv[1:]
hardware = sys.modules.get("hardware")  # the simulation's


def import_vendor():
    if package := {"hpu": "habana_frameworks.torch", "xla": "torch_xla"}.get(KIND):
        importlib.import_module(package)


def queue_work():
    """Keep the current device busy for a while. Return a function that gives the time, in ms, that this ended after."""
    if hardware:
        work = hardware.Work(0.5)
        return lambda: int(1000 * (work.end or 2 * time.time()))
    if KIND == "cpu":
        time.sleep(0.5)
        now = int(1000 * time.time())
        return lambda: now
    with torch.cuda.stream(torch.cuda.Stream()):  # on the usual stream, NCCL's barrier would wait for it anyway
        began, first, last = time.time(), *(torch.cuda.Event(enable_timing=True) for _ in range(2))
        first.record()
        torch.cuda._sleep(10**9)
        last.record()
    return lambda: last.synchronize() or int(1000 * began + first.elapsed_time(last))


@contextlib.contextmanager
def graph_capture():
    """Capture a CUDA graph. The real one raises at its end if anything has waited for the device."""
    if hardware:
        with mock.patch("builds.is_capturing", True):
            yield
    else:
        with torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
            yield


def everyones(value):
    """Return each rank's value. It goes through a file, and so past all that is being tested."""
    name = f"shared-{next(_exchanges)}"
    torch.save(value, f"{name}-{os.environ['RANK']}.draft")
    os.rename(f"{name}-{os.environ['RANK']}.draft", f"{name}-{os.environ['RANK']}")
    while not all(os.path.exists(f"{name}-{rank}") for rank in range(RANKS)):
        time.sleep(0.01)
    return [torch.load(f"{name}-{rank}") for rank in range(RANKS)]


_exchanges = iter(range(10**6))


def _be_rank(rank, function):
    node, local_rank = divmod(rank, LOCAL_SIZE)
    os.environ.update(
        RANK=str(rank), LOCAL_RANK=str(local_rank), WORLD_SIZE=str(RANKS), LOCAL_WORLD_SIZE=str(LOCAL_SIZE)
    )
    if NODES > 1:
        os.environ.update(GROUP_RANK=str(node), MASTER_ADDR="127.0.0.1", PBS_JOBID=str(os.getppid()))
        socket.gethostname = lambda: f"node{node}"
    function(rank)


def main(functions):
    for module in ("loguru", "numpy.random", "mlptools.distributed.setup", "mlptools.run.run"):
        importlib.import_module(module)  # once, and not in every rank
    gc.freeze()  # or each rank's collector would copy all of this process's memory
    home = os.getcwd()
    for name in NAMES:
        os.mkdir(f"{home}/{name}")
        os.chdir(f"{home}/{name}")
        torch.multiprocessing.start_processes(_be_rank, (functions[name],), RANKS, start_method="fork")
