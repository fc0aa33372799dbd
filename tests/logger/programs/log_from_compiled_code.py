"""Logs in each way from inside a compiled function."""

import torch

import mlptools
from mlptools.integrations.mlperf_common import mllogger as wrapper

graphs = []


def keep(graph, _):
    graphs.append(graph)
    return graph


@torch.compile(backend=keep)
def step(batch, run):
    loss = (batch * 2).sum()
    mlptools.ssd_print(key="ssd_print", value=loss, metadata={"batch": batch})
    wrapper.event(key="wrapper", value=loss)
    run.log("run", loss)
    mlptools.barrier()
    run.accuracy(loss, samples_count=1)
    return loss + 1


with mlptools.Run("llama31_8b", check="off") as run:
    run.start()
    for number in range(12):
        assert step(torch.full((2,), float(number)), run) == 4 * number + 1
    run.stop()
assert len(graphs) == 2
