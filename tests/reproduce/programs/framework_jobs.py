"""Jobs under a framework, with no callback of ours: python framework_jobs.py FRAMEWORK [noise]

With "noise", one weight's gradient is spoilt in step 2.
"""

import itertools
import os
import random
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

SEED = int(os.environ["MLPTOOLS_SEED"])
noise = random.SystemRandom().random


def plant(weight, passes_per_step=1):
    passes = itertools.count()
    if "noise" in sys.argv:
        weight.register_hook(lambda gradient: gradient + (next(passes) // passes_per_step == 2) * noise())


def under_transformers():
    import transformers

    transformers.set_seed(SEED)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=16, **sizes))
    plant(model.lm_head.weight, passes_per_step=2)
    arguments = transformers.TrainingArguments(
        "out", seed=SEED, use_cpu=True, gradient_accumulation_steps=2, max_grad_norm=0, report_to=[], max_steps=10**6
    )
    texts = [{"input_ids": each, "labels": each} for each in torch.randint(16, (64, 4))]
    transformers.Trainer(model, arguments, train_dataset=texts).train()


def under_lightning():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.body, self.lm_head = nn.Linear(4, 8), nn.Linear(8, 1)
            plant(self.lm_head.weight)

        def training_step(self, batch, index):
            return self.lm_head(self.body(batch)).square().mean()

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    lightning.seed_everything(SEED)
    ranks = {"devices": int(os.environ["WORLD_SIZE"]), "accelerator": "cpu"}
    trainer = lightning.Trainer(max_epochs=-1, logger=False, enable_checkpointing=False, **ranks)
    trainer.fit(Model(), DataLoader(torch.randn(64, 4), 4, shuffle=True))


def under_accelerate():
    import accelerate

    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
    accelerate.utils.set_seed(SEED)
    model = nn.Sequential()
    model.body, model.lm_head = nn.Linear(4, 8), nn.Linear(8, 1)
    plant(model.lm_head.weight, passes_per_step=2)
    parts = model, torch.optim.AdamW(model.parameters()), DataLoader(torch.randn(64, 4), 4, shuffle=True)
    model, optimizer, loader = accelerator.prepare(*parts)
    while True:
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(batch).square().mean())
                optimizer.step()
                optimizer.zero_grad()


globals()[f"under_{sys.argv[1]}"]()
