"""Stands in for a submitter's training code, with its own process group and mllog. Its one change is attach()."""

import time

import torch
import torch.distributed as dist
from plain_mllog import BLOCKS, train

import mlptools

mlptools.attach()


def train_a_block():
    time.sleep(0.1)
    dist.all_reduce(torch.ones(1))


dist.init_process_group("gloo")
if dist.get_rank() == 0:
    train(train_a_block)
else:
    for _ in range(BLOCKS):
        train_a_block()
dist.barrier()
dist.destroy_process_group()
