"""A job that knows nothing of mlptools but its seed: python unchanged.py [PLACE=CODE ...]

Each piece of code runs at the place of that name. `noise()` is a number that no seed reaches.
"""

import itertools
import os
import random
import sys

import torch
from torch import nn

PIECES = dict(each.split("=", 1) for each in sys.argv[1:])
noise = random.SystemRandom().random


def at(place, default=""):
    exec(PIECES.get(place, default), globals())


def closure():
    global loss
    optimizer.zero_grad()
    loss = model(points).square().mean()
    at("forward")
    loss.backward()
    at("backward")
    return loss


def mllog():
    from mlperf_logging import mllog

    return mllog.get_mllogger()


seed, steps, device, optimizer = int(os.environ["MLPTOOLS_SEED"]), 6, "cpu", None
at("start")
torch.manual_seed(seed)
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
at("model")
at("optimizer", "optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)")
at("ready")
for step in itertools.islice(itertools.count(), steps):  # noqa: B007
    points = torch.randn(8, 4).to(device)
    at("batch")
    at("step", "closure(); optimizer.step()")
    at("update")
at("end")
