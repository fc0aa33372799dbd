"""A callback, a model and a trainer for Transformers."""

import importlib.metadata
import importlib.util

import torch

# The tests run on the newest release and on the oldest, which lacks some arguments and saves no callback's state.
IS_NEW = bool(importlib.util.find_spec("transformers")) and not importlib.metadata.version("transformers").startswith(
    "4.38."
)


class Model(torch.nn.Module):
    """Its evaluation loss is `final_loss` once it has trained on 20 samples, and 2 before."""

    def __init__(self, final_loss=2.0):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.final_loss, self.seen = final_loss, []

    def forward(self, x, labels):
        if not self.training:
            return {"loss": torch.tensor(self.final_loss if len(self.seen) >= 20 else 2.0)}
        self.seen += x.flatten().tolist()
        return {"loss": self.layer(x).sum()}


def samples(count=10):
    return [{"x": torch.tensor([float(index)]), "labels": 0} for index in range(count)]


def new_callback(benchmark="llama2_70b_lora", **options):
    from mlptools.integrations.transformers import MLPerfCallback

    return MLPerfCallback(benchmark, **({"check": "off"} | options))


def new_trainer(callback, model=None, train_dataset=None, eval_dataset=None, **options):
    from transformers import Trainer, TrainingArguments

    usual = {
        "use_cpu": True,
        "report_to": "none",
        "disable_tqdm": True,
        "save_strategy": "no",
        "eval_strategy": "epoch",
    }
    options = usual | {"per_device_train_batch_size": 4, "num_train_epochs": 2} | options
    if not IS_NEW:
        options["evaluation_strategy"] = options.pop("eval_strategy")
    arguments = TrainingArguments("out", **options)
    data = {"train_dataset": train_dataset or samples(), "eval_dataset": eval_dataset or samples(4)}
    return Trainer(model or Model(), arguments, callbacks=[callback] if callback else None, **data)
