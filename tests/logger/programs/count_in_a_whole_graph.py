"""Counts samples in a function that is compiled without a break in its graph, for more steps than it may recompile."""

import time

import numpy
import torch

import mlptools

FROM_NUMPY = numpy.int64(2**31 + 1)

with mlptools.Run("llama31_8b", check="off") as run:
    run.start()
    run.advance(0)

    @torch.compile(backend="eager", fullgraph=True)
    def step(batch):
        for samples in (32, float(2**24 + 1), len(batch), FROM_NUMPY, batch.sum()):
            run.advance(samples)
        return batch + 1

    time.sleep(0.1)
    for size in range(1, 21):
        step(torch.ones(size))
    run.stop()
