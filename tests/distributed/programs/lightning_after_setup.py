"""Calls setup_dist and then trains: python lightning_after_setup.py PACKAGE STRATEGY DEVICES."""

import importlib
import os
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import mlptools

package, strategy, devices = sys.argv[1:]
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
mlptools.setup_dist(device="cpu")
if devices == "1":
    os.environ["WORLD_SIZE"] = "8"
    del os.environ["WORLD_SIZE"]
pl = importlib.import_module(package)


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, batch_idx):
        Path(f"trained-{self.global_rank}-of-{torch.distributed.get_world_size()}").touch()
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


trainer = pl.Trainer(accelerator="cpu", devices=int(devices), strategy=strategy, max_steps=2, barebones=True)
trainer.fit(Model(), DataLoader(torch.ones(8, 1)))
