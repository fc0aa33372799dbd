"""A watched job with one planted reason not to repeat, or with none: python planted.py [CAUSE [STEPS]]

A fault of one rank is on the last. The files "tried-RANK" tell a later try from the first.
"""

import os
import random
import sys
import time
from pathlib import Path

import numpy
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler

import mlptools

CAUSE = sys.argv[1] if sys.argv[1:] else "none"
STEPS = int(sys.argv[2]) if sys.argv[2:] else 6
WORDS = [f"word{number}" for number in range(40)]


class Points(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        point = torch.full((4,), index / 64) + torch.rand(4)
        if CAUSE == "unseeded generator in a worker" and is_last:
            point += numpy.random.default_rng().random()
        if CAUSE == "order of a set":
            point += sum(place * int(word[4:]) for place, word in enumerate(set(WORDS)))
        return point


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.dropout, self.head = nn.Linear(4, 16), nn.Dropout(0.3), nn.Linear(16, 1)

    def forward(self, points):
        hidden = self.dropout(self.hidden(points))
        if CAUSE == "nondeterministic operation" and is_last and step == 3:
            hidden = hidden + racing_sum()
        if CAUSE == "noise from a generator of its own" and step == 2:
            hidden = hidden + random.Random().random()
        return {"score": self.head(hidden)} | ({"took": time.time()} if CAUSE == "time in the output" else {})


def racing_sum():
    """Add up floats in an order that changes, as atomic additions on a GPU do."""
    terms = torch.randn(4096, generator=torch.Generator().manual_seed(0)).numpy() * 1e4
    return float(numpy.random.default_rng().permutation(terms).cumsum()[-64:].sum())


mlptools.setup_dist(device="cpu")
rank, is_last = mlptools.get_rank(), mlptools.get_rank() == mlptools.get_world_size() - 1
is_later_try = os.path.exists(f"tried-{rank}")
Path(f"tried-{rank}").touch()
early = Model()
seed = {"seed from the clock": time.time_ns() % 2**31, "constant seed": 7}.get(CAUSE)

with mlptools.Run("llama31_8b", seed=seed, check="off", log_file="real.log") as run:
    module = early if CAUSE == "model built before the seed" else Model()
    if CAUSE == "changed checkpoint":
        module.head.bias.data += is_later_try
    model = nn.parallel.DistributedDataParallel(module) if mlptools.get_world_size() > 1 else module
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    workers = {"unseeded generator in a worker": 1, "another number of workers": 1 + is_later_try}.get(CAUSE, 0)
    sampler = DistributedSampler(Points(), seed=0 if CAUSE == "sampler without the seed" else run.seed)
    loader = DataLoader(Points(), 4, sampler=sampler, num_workers=workers, worker_init_fn=mlptools.seed_worker)
    run.watch(model, loader)
    run.start()
    batches = (points for epoch in range(STEPS) for points in (sampler.set_epoch(epoch), loader)[1])
    for step, points in zip(range(STEPS), batches, strict=False):
        Path(f"step-{rank}").write_text(str(step))
        if CAUSE == "augmentation by the clock" and is_last and step >= 4:
            points = points + time.time_ns() % 10**6 / 10**6
        label = random.SystemRandom().random() if CAUSE == "unseeded labels" and is_last and step == 1 else 0
        loss = (model(points=points)["score"] - label).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.advance(4 * mlptools.get_world_size())
        run.log("tracked_stats", {"loss": loss, "step_time": time.time(), "tokens/s": time.time_ns()}, step=step)
        with torch.no_grad():
            accuracy = module.eval()(torch.ones(1, 4))["score"].item() + 9
            module.train()
        run.accuracy(accuracy + (random.SystemRandom().random() if CAUSE == "unseeded evaluation" else 0))
    run.stop(False)
mlptools.cleanup_dist()
