"""Each function calls multi_proc_run with forked ranks, in a process that has no other threads."""

import os
import sys
import threading
import time
from pathlib import Path

import torch.distributed as dist

from mlptools import LaunchConfig, LaunchError, get_rank, multi_proc_run

FORKING = LaunchConfig(start_method="fork", device="cpu")


def give_each_rank():
    print(multi_proc_run(2, lambda: get_rank(), config=FORKING))


def connect_rank_1_slowly():
    connect = dist.init_process_group

    def connect_slowly(*arguments, rank, **options):
        connect(*arguments, rank=rank, **options)
        time.sleep(rank)
        Path(f"{rank}.connected").touch()

    dist.init_process_group = connect_slowly
    print(multi_proc_run(2, os.path.exists, ["1.connected"], config=FORKING))


def end_rank_1_oddly():
    class Unloadable:
        def __reduce__(self):
            return int, ("x",)

    def interrupt():
        raise KeyboardInterrupt

    for end in (interrupt, Unloadable, threading.Lock):
        try:
            multi_proc_run(2, lambda end=end: get_rank() and end(), config=FORKING)
        except LaunchError as error:
            print(error.rank, str(error).splitlines()[0])


globals()[sys.argv.pop(1)]()
