"""Log a Lightning job as llama31_8b, with a tiny model that learns to count on two CPU ranks.

python examples/lightning_callback.py && mlptools check mlperf_compliance.log
"""

import lightning
import torch
from torch.utils.data import DataLoader

from mlptools.integrations.lightning import MLPerfCallback

VOCABULARY, WARMUP_STEPS, MAX_STEPS = 64, 4, 1_200_000


class Counter(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, 16), torch.nn.Linear(16, VOCABULARY))

    def training_step(self, tokens, batch_idx):
        return torch.nn.functional.cross_entropy(self.layers(tokens), (tokens + 1) % VOCABULARY)

    def validation_step(self, tokens, batch_idx):
        self.log("val_loss", self.training_step(tokens, batch_idx), sync_dist=True)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=0.01, betas=(0.9, 0.95), eps=1e-5, weight_decay=0.1)
        warmup = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=WARMUP_STEPS)
        decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, MAX_STEPS - WARMUP_STEPS, eta_min=0.001)
        schedule = torch.optim.lr_scheduler.SequentialLR(optimizer, [warmup, decay], [WARMUP_STEPS])
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


# Declare what the Trainer cannot tell. The callback comes before the model, whose weights then follow its seed.
callback = MLPerfCallback(
    "llama31_8b",
    org="Example",
    platform="cpu",
    status="onprem",
    cache_cleared=False,
    hyperparameters={
        "max_sequence_length": 8192,  # the benchmark's; this model stands in for one that has it
        "opt_end_learning_rate": 0.001,
        "opt_learning_rate_warmup_steps": WARMUP_STEPS,
        "opt_learning_rate_decay_steps": MAX_STEPS - WARMUP_STEPS,
        "opt_learning_rate_decay_schedule": "cosine with linear warmup",
        "config_filename": "lightning_callback.py",
        **{f"lowest_numerical_precision_in_{part}": "fp32" for part in ("linear", "attn", "comm")},
        **{f"{kind}_parallelism": 1 for kind in ("tensor", "pipeline", "context", "expert")},
    },
)
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=2,
    max_steps=MAX_STEPS,
    accumulate_grad_batches=2,
    gradient_clip_val=1.0,
    num_sanity_val_steps=0,
    logger=False,
    enable_checkpointing=False,
    callbacks=[callback],
)
train, validation = (torch.arange(size) % VOCABULARY for size in (12288, 1024))
trainer.fit(Counter(), DataLoader(train, batch_size=32, shuffle=True), DataLoader(validation, batch_size=256))
