"""A callback, a module and a loader for Lightning."""

import torch
from torch.utils.data import DataLoader

QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def new_callback(benchmark="llama31_8b", **options):
    from mlptools.integrations.lightning import MLPerfCallback

    return MLPerfCallback(benchmark, **options)


def new_module(package, losses=(9.0,), **hooks):
    """Return a module whose validation loss is, in each epoch, the next of `losses`."""

    class Module(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch, batch_idx):
            return self.layer(batch).sum()

        def validation_step(self, batch, batch_idx):
            self.log("val_loss", 1.0 if self.trainer.sanity_checking else losses[self.current_epoch % len(losses)])

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=0.5, betas=(0.9, 0.95))

    return type("Module", (Module,), hooks)()


def loader(size=10):
    return DataLoader(torch.ones(size, 1), batch_size=4)
