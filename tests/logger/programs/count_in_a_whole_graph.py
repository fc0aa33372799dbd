"""Counts samples in a function that is compiled without a break in its graph."""

import time

import torch

import mlptools

with mlptools.Run("llama31_8b", check="off") as run:
    run.start()
    run.advance(0)

    @torch.compile(backend="eager", fullgraph=True)
    def step(batch):
        run.advance(32)
        return batch + 1

    time.sleep(0.1)
    step(torch.ones(()))
    run.stop()
