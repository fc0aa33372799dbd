"""Stands in for a submitter's training code, with its own process group and mllog. Its one change is attach()."""

import time

import torch
import torch.distributed as dist
from plain_mllog import BLOCKS, train

import mlptools

mlptools.attach()

gradient = torch.zeros(1)  # it outlives the group: torch 2.6 can hang if gloo frees a tensor as the group ends


def train_a_block():
    time.sleep(0.1)
    dist.all_reduce(gradient)


dist.init_process_group("gloo")
if dist.get_rank() == 0:
    train(train_a_block)
else:
    for _ in range(BLOCKS):
        train_a_block()
dist.destroy_process_group()
