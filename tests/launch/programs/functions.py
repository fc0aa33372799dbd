"""Functions for multi_proc_run, in a module that a rank can import without pytest."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import torch

import mlptools


def summed(scale, offset=0):
    total = torch.tensor([mlptools.get_rank() + 1])
    torch.distributed.all_reduce(total)
    return mlptools.get_rank(), total * scale + offset


def fail_on_rank_1(how):
    Path(f"{mlptools.get_rank()}.pids").write_text(str(os.getpid()))
    mlptools.barrier()
    if mlptools.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL) if how == "kill" else {}["shard"]
    mlptools.barrier()


def listening_addresses():
    mlptools.barrier()
    processes = {f"pid={os.getpid()},", f"pid={os.getppid()},"}
    lines = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    mlptools.barrier()
    return [line.split()[3].rpartition(":")[0] for line in lines if any(process in line for process in processes)]


def add_one(tensor):
    tensor += 1
    mlptools.barrier()
    return tensor.item()


def leave_early():
    sys.exit(0) if mlptools.get_rank() else mlptools.barrier()
