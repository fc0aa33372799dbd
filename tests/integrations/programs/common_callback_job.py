"""A Lightning job that logs through mlperf-common's callback, with the argument as its second beta."""

import sys

import mlptools

mlptools.attach(check="strict")

import lightning  # noqa: E402
import torch  # noqa: E402
from mlperf_common.callbacks import LoggingCallback  # noqa: E402

from compliance.make_samples import LLAMA_SETTINGS  # noqa: E402
from tests.integrations.with_torch.under_lightning import QUIET  # noqa: E402


class Module(lightning.LightningModule):
    def training_step(self, batch, batch_idx):
        self.log("loss", 3.0)
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


names = {"benchmark": "llama31_8b", "division": "closed", "org": "Org", "platform": "box"}
settings = {f"submission_{key}": value for key, value in names.items()} | LLAMA_SETTINGS
settings |= {"cache_clear": True, "seed": torch.tensor(7), "opt_adamw_beta_2": float(sys.argv[1])}
module = Module()
module.weight = torch.nn.Parameter(torch.ones(1))
trainer = lightning.Trainer(devices=2, max_steps=1, callbacks=LoggingCallback(settings), **QUIET)
trainer.fit(module, torch.utils.data.DataLoader(range(4)))
