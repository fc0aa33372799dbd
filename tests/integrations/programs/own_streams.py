"""A callback's per_rank=True under each way to share out the data. Run it on two ranks, with the framework's name."""

import os
import random
import sys

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler

import mlptools

SAMPLES, EPOCHS, SEED = 64, 2, 5
OPTIONS = {"seed": SEED, "per_rank": True, "check": "off"}
seen, draws = [], []


class ShuffledStream(IterableDataset):
    """Shuffles with Python's global generator, and gives every `stride`th row."""

    def __init__(self, rows, stride=1):
        self.rows, self.stride = rows, stride

    def __iter__(self):
        yield from random.sample(self.rows, len(self.rows))[dist.get_rank() % self.stride :: self.stride]


def note(samples):
    seen.extend(samples.flatten().tolist())
    draws.append((torch.rand(()).item(), random.random()))


def under_transformers(way):
    from transformers import Trainer, TrainingArguments

    from mlptools.integrations.transformers import MLPerfCallback

    class Model(torch.nn.Linear):
        def forward(self, input_ids):
            note(input_ids)
            return {"loss": self.weight.sum() + self.bias.sum()}

    callback, rows = MLPerfCallback("llama2_70b_lora", **OPTIONS), [{"input_ids": [each]} for each in range(SAMPLES)]
    options = {"use_cpu": True, "report_to": "none", "save_strategy": "no", "disable_tqdm": True}
    options |= {"per_device_train_batch_size": 4, "max_steps": EPOCHS * SAMPLES // 8}
    if way == "stream":
        rows, options["accelerator_config"] = ShuffledStream(rows), {"dispatch_batches": False}
    elif way == "global generator":
        is_old = hasattr(TrainingArguments, "group_by_length")
        options |= {"group_by_length": True} if is_old else {"train_sampling_strategy": "group_by_length"}
    Trainer(Model(1, 1), TrainingArguments("out", **options), train_dataset=rows, callbacks=[callback]).train()


def under_lightning(way):
    import lightning

    from mlptools.integrations.lightning import MLPerfCallback

    class Module(lightning.LightningModule):
        def training_step(self, batch, batch_idx):
            note(batch)
            return self.layer.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    callback, module, rows = MLPerfCallback("llama31_8b", **OPTIONS), Module(), list(range(SAMPLES))
    module.layer = torch.nn.Linear(1, 1, bias=False)
    loader = {
        "usual": DataLoader(rows, 4, shuffle=True),
        "global generator": DataLoader(rows, 4, sampler=SubsetRandomSampler(rows)),
        "stream": DataLoader(ShuffledStream(rows, stride=2), 4),
    }[way]
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=EPOCHS, callbacks=callback, **options)
    trainer.fit(module, loader)


def shuffles_with_the_global_generator():
    return sys.argv[1] == "transformers" and sys.modules["accelerate"].__version__.startswith("0.27.")


for way in ("usual", "global generator", "stream"):
    seen.clear()
    draws.clear()
    globals()[f"under_{sys.argv[1]}"](way)
    both = [None, None]
    dist.all_gather_object(both, (seen, draws))
    (first, first_draws), (second, second_draws) = both
    half = SAMPLES // 2
    for start in range(0, EPOCHS * half, half):
        assert sorted(first[start : start + half] + second[start : start + half]) == list(range(SAMPLES)), way
    assert first[:half] != first[half:] and len({*first_draws, *second_draws}) == 2 * len(draws), way
    if way == "usual" and not shuffles_with_the_global_generator():  # these are the streams of every release
        mlptools.seed_everything(SEED)
        assert draws[0][1] == random.random()
    if dist.get_rank() == 0:
        print(f"{way}: each sample once", flush=True)
dist.barrier()
os._exit(0)  # torch 2.6 can hang in ending a gloo group right after a collective
