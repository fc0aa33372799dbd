"""Log a Hugging Face Trainer's job as llama2_70b_lora, with a tiny Llama that learns to count on CPU.

torchrun --standalone --nproc-per-node 2 examples/transformers_callback.py && mlptools check mlperf_compliance.log
"""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

from mlptools.integrations.transformers import MLPerfCallback

VOCABULARY = 32


def sequences(count):
    rows = (torch.arange(count)[:, None] + torch.arange(8)) % VOCABULARY
    return [{"input_ids": row, "labels": row} for row in rows]


# Declare what the Trainer cannot tell. The callback comes before the model, whose weights then follow its seed.
callback = MLPerfCallback(
    "llama2_70b_lora",
    org="Example",
    platform="cpu",
    status="onprem",
    cache_cleared=False,
    follow_schedule=True,  # evaluate when the rules ask
    hyperparameters={
        "lora_rank": 16,  # the benchmark's; this model stands in for one that has an adapter
        "lora_alpha": 32,
        "eval_samples": 32,
        "config_filename": "transformers_callback.py",
        **{f"lowest_numerical_precision_in_{part}": "fp32" for part in ("linear", "attn", "comm")},
        **{f"{kind}_parallelism": 1 for kind in ("tensor", "pipeline", "context", "expert")},
    },
)
config = LlamaConfig(
    vocab_size=VOCABULARY,
    hidden_size=32,
    intermediate_size=32,
    num_hidden_layers=1,
    num_attention_heads=2,
    max_position_embeddings=64,
)
arguments = TrainingArguments(
    output_dir="trainer_output",
    seed=callback.seed,
    use_cpu=True,
    per_device_train_batch_size=8,
    gradient_accumulation_steps=2,
    learning_rate=0.01,
    lr_scheduler_type="cosine",
    weight_decay=0.0001,
    max_grad_norm=0.3,
    max_steps=1024,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(
    LlamaForCausalLM(config), arguments, train_dataset=sequences(512), eval_dataset=sequences(32), callbacks=[callback]
)
trainer.train()
