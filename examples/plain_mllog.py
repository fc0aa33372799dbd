"""Stands in for training code that logs through plain mllog. Nothing is trained: the losses are made up."""

import os
import sys

from mlperf_logging import mllog

SETTINGS = {
    "submission_benchmark": "llama31_8b",
    "submission_division": "closed",
    "submission_org": "Example",
    "submission_platform": "example",
    "global_batch_size": 32,
    "gradient_accumulation_steps": 1,
    "micro_batch_size": 4,
    "max_sequence_length": 8192,
    "max_steps": 1_200_000,
    "opt_name": "adamw",
    "opt_base_learning_rate": 0.0008,
    "opt_end_learning_rate": 0.00008,
    "opt_learning_rate_warmup_steps": 128,
    "opt_learning_rate_decay_steps": 1_199_872,
    "opt_learning_rate_decay_schedule": "cosine with linear warmup",
    "opt_adamw_beta_1": 0.9,
    "opt_adamw_beta_2": 0.95,
    "opt_adamw_epsilon": 1e-5,
    "opt_adamw_weight_decay": 0.1,
    "opt_gradient_clip_norm": 1.0,
    "train_samples": 1_574_207_408,
    "eval_samples": 1024,
    "config_filename": "job.sh",
    **{f"lowest_numerical_precision_in_{part}": "bfloat16" for part in ("linear", "attn", "comm")},
    **{f"{kind}_parallelism": 1 for kind in ("tensor", "pipeline", "context", "expert")},
}
BLOCKS, BLOCK_SAMPLES = 15, 12288


def train(train_a_block=lambda: None):
    logger = mllog.get_mllogger()
    logger.start("init_start")
    for key, value in {"seed": int(os.environ["SEED"]), **SETTINGS}.items():
        logger.event(key, value)
    logger.end("init_stop")
    logger.start("run_start")
    for block in range(1, BLOCKS + 1):
        progress = {"samples_count": block * BLOCK_SAMPLES}
        logger.start("block_start", metadata={"samples_count": (block - 1) * BLOCK_SAMPLES})
        print(f"\rblock {block} of {BLOCKS}", end="", file=sys.stderr)
        train_a_block()
        logger.end("block_stop", metadata=progress)
        logger.start("eval_start", metadata=progress)
        logger.event("eval_accuracy", 3.25 + (BLOCKS - block) / 10, metadata=progress)
        logger.end("eval_stop", metadata=progress)
    logger.end("run_stop", metadata={"status": "success"})


if __name__ == "__main__" and os.environ.get("SLURM_PROCID", "0") == "0":  # only rank 0 logs
    train()
