"""One of two ranks with different validation losses, which writes down its seed, its draws and its samples."""

import json
import time
from pathlib import Path

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

from mlptools.integrations.lightning import MLPerfCallback
from tests.integrations.with_torch.under_lightning import QUIET

callback = MLPerfCallback("llama31_8b", check="off", per_rank=True)
seen = {"seed": callback.seed, "weight": torch.rand(1).item(), "samples": [], "touched": []}


class Data:
    def __len__(self):
        return 20

    def __getitem__(self, index):
        seen["touched"].append(time.time() * 1000)
        return torch.tensor([float(index)])


class Module(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, batch_idx):
        seen["samples"] += batch.flatten().tolist()
        seen["noise"] = torch.rand(1).item()
        return self.layer(batch).sum()

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", [[3.0, 5.0], [2.0, 4.0]][self.current_epoch][self.global_rank])

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


trainer = pl.Trainer(devices=2, max_epochs=5, callbacks=[callback], **QUIET)
trainer.fit(Module(), DataLoader(Data(), batch_size=4, shuffle=True), DataLoader(Data(), batch_size=4))
Path(f"{trainer.global_rank}.json").write_text(json.dumps(seen))
