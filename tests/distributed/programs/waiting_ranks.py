"""Each function is one rank's part in a job with a rank that is late or dead, or with a store that is no use."""

import os
import signal
import socket
import time
from pathlib import Path

import torch.distributed as dist
from loguru import logger

from mlptools import Run, barrier, broadcast_seeds, get_rank, setup_dist, ssd_print
from tests.programs import llama


def new_run(**options):
    return Run("llama31_8b", check="off", **options)


def be_late(rank):
    number = len(list(Path().glob("said-*")))
    while get_rank() == rank and len(list(Path().glob("said-*"))) == number:
        time.sleep(0.05)
    time.sleep(0.5 * (get_rank() == rank))  # time for any other rank to speak too


def take_a_node_each_and_note_warnings():
    socket.gethostname = lambda: f"node{os.environ['RANK']}"
    logger.add(lambda _: Path(f"said-{time.time()}").touch(), level="WARNING")


def arrive_late_or_never():
    take_a_node_each_and_note_warnings()
    setup_dist()
    barrier()
    time.sleep(get_rank() == 1)
    while get_rank() > 1 and not any(Path().glob("said-*")):
        time.sleep(0.05)
    barrier()


def be_late_in_turn(join):
    take_a_node_each_and_note_warnings()
    if join == "setup_dist":
        setup_dist()
    else:
        dist.init_process_group("gloo", store=dist.FileStore("store", 3), rank=get_rank(), world_size=3)
    barrier()
    with new_run() as run:
        be_late(2)
        run.start()
        be_late(0)
        run.accuracy(9, samples_count=1)
        barrier()
        be_late(1)
        barrier()
        run.stop(False)


def count_uses_of_the_store_in_short_waits():
    setup_dist()
    used = []
    dist.distributed_c10d._get_default_store = lambda: used.append(1)
    for seconds in (0, 2.5):
        time.sleep(seconds * get_rank())
        ssd_print("k")
        barrier()
        broadcast_seeds(1)
    return len(used)


def freeze_rank_0():
    setup_dist()
    barrier()
    Path(f"passed-{get_rank()}").touch()
    if get_rank() == 0:
        while not Path("passed-1").exists():  # a first barrier may be slow enough to need the store
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGSTOP)
    barrier()


def ask_a_rank_0_that_ends(error):
    setup_dist()
    with new_run() as run:
        run.start()
        if get_rank() == 0:
            raise error or os._exit(9)
        print("answered", run.accuracy(1.0, samples_count=1))


def ask_late():
    setup_dist()
    run = new_run().open()
    run.start()
    time.sleep(get_rank())
    print("answered", run.accuracy(3.0, samples_count=1))


def run_without_a_store():
    """As under MPI, the backend joins the ranks by itself, and torch's store is a placeholder."""

    def backend(_, rank, size, timeout):
        return dist.ProcessGroupGloo(dist.FileStore("own", size), rank, size, timeout)

    dist.Backend.register_backend("own", backend, devices=["cpu"])
    dist.init_process_group("own", store=dist.Store(), rank=get_rank(), world_size=2)
    with llama.new_run(check="strict") as run:
        run.start()
        said = [run.accuracy(value, samples_count=1) for value in ((9.0, None), (None, 3.0))[get_rank()]]
        barrier(timeout=60)
        run.stop()
    return run.seed, said


def rehearse(rank, store):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group(
        "fake", rank=rank, world_size=16, store={"fake": FakeStore, "hash": dist.HashStore}[store]()
    )
    with new_run(seed=5) as run:
        run.start()
        run.advance(1)
        said = run.accuracy(9.0), run.accuracy(3.0)
        barrier(timeout=2)
        ssd_print("k")
        run.stop()
    return run.seed, *said
