"""One of two ranks, in jobs with unequal batches, without a device mesh and with one, each with a log of its own."""

import os

import lightning
import torch
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.utils.data import DataLoader

from tests.integrations.with_torch.under_lightning import QUIET, loader, new_callback, new_module


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return (torch.ones(size, 1) for size in (2048, 2048, 2048 - 1024 * int(os.environ["RANK"]), 2048, 2048))


class Module(lightning.LightningModule):
    def __init__(self, has_mesh):
        super().__init__()
        self.layer, self.has_mesh = torch.nn.Linear(1, 2), has_mesh

    def configure_model(self):
        if self.has_mesh:
            parallelize_module(self.layer, self.device_mesh["tensor_parallel"], ColwiseParallel())

    def training_step(self, batch, batch_idx):
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), foreach=False)


def train_on_unequal_batches():
    callback = new_callback(check="off", follow_schedule=True, log_file="unequal.log")
    trainer = lightning.Trainer(devices=2, max_epochs=1, callbacks=[callback], **QUIET)
    trainer.fit(new_module(lightning), DataLoader(Stream(), batch_size=None), loader())


def train_with_tensor_parallelism(has_mesh):
    strategy = lightning.pytorch.strategies.ModelParallelStrategy(1, 2) if has_mesh else "ddp"
    declared = {"tensor_parallelism": 1 if has_mesh else 2, "global_batch_size": 4}
    callback = new_callback(hyperparameters=declared, check="off", log_file="mesh.log" if has_mesh else "declared.log")
    options = {"strategy": strategy, "max_steps": 3, "use_distributed_sampler": False}
    lightning.Trainer(devices=2, callbacks=[callback], **options, **QUIET).fit(
        Module(has_mesh), DataLoader(torch.ones(40, 1), 4)
    )


train_on_unequal_batches()
train_with_tensor_parallelism(has_mesh=False)
if hasattr(lightning.pytorch.strategies, "ModelParallelStrategy"):
    train_with_tensor_parallelism(has_mesh=True)
