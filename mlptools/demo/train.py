"""Tell three interleaved spirals apart. It is written as a user's training script would be."""

import math
from collections.abc import Callable

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import mlptools

_MOST_EPOCHS = 60
_SHOWN_EPOCHS = (1, 2, 4, 8, 16, 32)
_TRAIN_SAMPLES, _EVAL_SAMPLES = 4096, 1024
_BATCH_PER_RANK = 64
_LEARNING_RATE = 0.004
_SPIRALS = 3


def train(log_file: str | None = None, seed: int | None = None, show: Callable[[str], None] = print) -> None:
    mlptools.setup_dist(device="cpu")
    torch.set_num_threads(1)  # sums then add up in one order, and a seed gives one result
    rank, world_size = mlptools.get_rank(), mlptools.get_world_size()
    global_batch = _BATCH_PER_RANK * world_size
    hyperparameters = {
        "global_batch_size": global_batch,
        "micro_batch_size": _BATCH_PER_RANK,
        "gradient_accumulation_steps": 1,
        "opt_name": "adam",
        "opt_base_learning_rate": _LEARNING_RATE,
        "train_samples": _TRAIN_SAMPLES,
        "eval_samples": _EVAL_SAMPLES,
        "config_filename": "train.py",
        **{f"lowest_numerical_precision_in_{part}": "fp32" for part in ("linear", "attn", "comm")},
        **{f"{kind}_parallelism": 1 for kind in ("tensor", "pipeline", "context", "expert")},
    }
    with mlptools.Run(
        "mlptools_demo",
        org="mlptools",
        platform=f"{world_size} x CPU",
        hyperparameters=hyperparameters,
        seed=seed,
        cache_cleared=False,  # the data is made in memory, so no cache was flushed
        log_file=log_file,
    ) as run:
        layers = [nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, _SPIRALS)]
        model = DistributedDataParallel(nn.Sequential(*layers))
        optimizer = torch.optim.Adam(model.parameters(), lr=_LEARNING_RATE)
        shuffler = torch.Generator().manual_seed(run.seed)  # one order on all ranks, of which each takes its part

        run.watch(model)
        run.start()
        points, labels = _spirals(_TRAIN_SAMPLES, data_seed=1)
        eval_points, eval_labels = _spirals(_EVAL_SAMPLES, data_seed=2)
        for epoch in range(1, _MOST_EPOCHS + 1):
            with run.epoch(epoch):
                order = torch.randperm(_TRAIN_SAMPLES, generator=shuffler)
                for batch in order[: _TRAIN_SAMPLES // global_batch * global_batch].split(global_batch):
                    own = batch[rank::world_size]
                    optimizer.zero_grad()
                    nn.functional.cross_entropy(model(points[own]), labels[own]).backward()
                    optimizer.step()
                    run.advance(global_batch)
            with run.evaluation(), torch.no_grad():
                guesses = model.module(eval_points[rank::world_size]).argmax(dim=1)
                correct = (guesses == eval_labels[rank::world_size]).sum()
                torch.distributed.all_reduce(correct)
                accuracy = correct.item() / _EVAL_SAMPLES
                is_reached = run.accuracy(accuracy)
            if rank == 0 and (is_reached or epoch in _SHOWN_EPOCHS):
                show(f"epoch {epoch:>2}: accuracy {accuracy:.3f}{', which reaches the target' if is_reached else ''}")
            if is_reached:
                break
        run.stop()


def _spirals(size: int, data_seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The data set is fixed, as a benchmark's is; the run's seed decides only the weights and the order."""
    generator = torch.Generator().manual_seed(data_seed)
    labels = torch.arange(size) % _SPIRALS
    radius = 0.3 + 2.7 * torch.rand(size, generator=generator)
    angle = 2 * math.pi * labels / _SPIRALS + 3 * radius + 0.2 * torch.randn(size, generator=generator)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), labels
