"""A toy model that stands in for llama31_8b, so that an example runs in seconds. The settings are made up to suit."""

import torch

BATCH_SIZE = 32
SAMPLES_BETWEEN_EVALUATIONS = 12288
SETTINGS = {
    "global_batch_size": BATCH_SIZE,
    "micro_batch_size": 4,
    "gradient_accumulation_steps": 1,
    "max_sequence_length": 8192,
    "max_steps": 1_200_000,
    "opt_end_learning_rate": 0.00008,
    "opt_learning_rate_warmup_steps": 128,
    "opt_learning_rate_decay_steps": 1_199_872,
    "opt_learning_rate_decay_schedule": "cosine with linear warmup",
    "opt_gradient_clip_norm": 1.0,
    "train_samples": 1_000_000,
    "eval_samples": 1024,
    "config_filename": "toy_model.py",
    **{f"lowest_numerical_precision_in_{part}": "fp32" for part in ("linear", "attn", "comm")},
    **{f"{kind}_parallelism": 1 for kind in ("tensor", "pipeline", "context", "expert")},
}


class Toy:
    """Learns one number. Its loss falls from 4 to the benchmark's target, 3.3, in about two blocks."""

    def __init__(self):
        self.weight = torch.nn.Parameter(torch.tensor(1.0))
        self.optimizer = torch.optim.AdamW([self.weight], lr=0.0008, betas=(0.9, 0.95), eps=1e-5, weight_decay=0.1)

    def loss(self):
        return 3 + self.weight**2

    def train_block(self):
        for _ in range(SAMPLES_BETWEEN_EVALUATIONS // BATCH_SIZE):
            self.optimizer.zero_grad()
            (self.loss() + 0.1 * torch.randn(()) * self.weight).backward()
            self.optimizer.step()
