"""Has a forked child, a loader's worker and a pool's process each call a timed barrier."""

import multiprocessing
import os

import torch

from mlptools import barrier


def wait(batch=None):
    barrier(timeout=5)
    return "passed"


if __name__ == "__main__":
    if not os.fork():
        print(wait(), flush=True)
        os._exit(0)
    os.wait()
    print(*torch.utils.data.DataLoader([0], num_workers=1, collate_fn=wait, multiprocessing_context="spawn"))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(wait))
