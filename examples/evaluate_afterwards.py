"""Train, then evaluate the checkpoints in another process, as qwen35_397b_grpo does. Nothing is really trained.

python examples/evaluate_afterwards.py train && python examples/evaluate_afterwards.py evaluate
"""

import json
import sys
import time
from pathlib import Path

import mlptools

BENCHMARK, BATCH_SIZE, STEPS = "qwen35_397b_grpo", 512, 12
CHOSEN = {
    "max_steps": STEPS,
    "train_samples": 700,
    "micro_batch_size": 1,
    "gradient_accumulation_steps": 1,
    "config_filename": "evaluate_afterwards.py",
    **{f"lowest_numerical_precision_in_{part}": "fp32" for part in ("linear", "attn", "comm")},
    **{f"{kind}_parallelism": 1 for kind in ("tensor", "pipeline", "context", "expert")},
}


def checkpoints_file(run):
    return Path(f"checkpoints-{run.seed}.json")


def train():
    settings, checkpoints = mlptools.settings_for(BENCHMARK, BATCH_SIZE, **CHOSEN), []
    with mlptools.Run(BENCHMARK, org="Example", platform="toy", hyperparameters=settings, cache_cleared=False) as run:
        run.start()
        with run.block():
            for step in range(1, STEPS + 1):
                time.sleep(0.01)
                run.advance(BATCH_SIZE)
                if run.should_evaluate():  # keep the weights, with their count and the time at which they were ready
                    checkpoints.append((step * BATCH_SIZE, int(time.time() * 1000), 0.59 + step / 100))
        if mlptools.is_main_process():
            checkpoints_file(run).write_text(json.dumps(checkpoints))
        run.suspend()


def evaluate():
    with mlptools.Run.resume() as run:
        for samples, time_ms, accuracy in json.loads(checkpoints_file(run).read_text()):
            with run.evaluation(samples_count=samples):
                is_reached = run.accuracy(round(accuracy, 2))
            if is_reached:
                run.stop(time_ms=time_ms)
                return
        run.stop(success=False)


if __name__ == "__main__":
    if mlptools.get_world_size() > 1:
        mlptools.setup_dist(device="cpu")
    {"train": train, "evaluate": evaluate}[sys.argv[1]]()
    mlptools.cleanup_dist()
