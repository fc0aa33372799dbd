"""Calls setup_dist and then trains: python lightning_after_setup.py DEVICES ["with the callback"]."""

import os
import sys
from pathlib import Path

import lightning as pl
import torch
from torch.utils.data import DataLoader

import mlptools
from mlptools.integrations.lightning import MLPerfCallback

devices, *with_callback = sys.argv[1:]
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
mlptools.setup_dist(device="cpu")


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, batch_idx):
        Path(f"trained-{self.global_rank}-of-{torch.distributed.get_world_size()}").touch()
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


callbacks = [MLPerfCallback("llama31_8b")] if with_callback else []
trainer = pl.Trainer(
    accelerator="cpu", devices=int(devices), strategy="ddp", max_steps=2, barebones=True, callbacks=callbacks
)
trainer.fit(Model(), DataLoader(torch.ones(8, 1)))
