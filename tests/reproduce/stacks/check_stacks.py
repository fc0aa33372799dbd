"""mlptools reproduce on stacks that are too large for CI. `make test-stacks` installs them, and runs this file."""

import os
from pathlib import Path

import pytest

from tests.reproduce.with_torch.answers import place, reproduce

FC1 = "decoder.layers.0.mlp.linear_fc1.weight"
DDP = "--parallelism.data_parallel_replicate_degree 2 --parallelism.data_parallel_shard_degree 1"
PIPELINE = "--parallelism.pipeline_parallel_degree 2 --parallelism.pipeline_parallel_schedule GPipe"


@pytest.mark.parametrize(
    ("job", "rank", "tensor"),
    [
        ("torchtitan", 0, "tok_embeddings.weight"),
        (f"torchtitan {DDP}", 0, "tok_embeddings.weight"),
        ("torchtitan --parallelism.tensor_parallel_degree 2", 0, "tok_embeddings.weight"),
        (f"torchtitan {PIPELINE}", 0, "tok_embeddings.weight"),
        ("megatron data", 1, FC1),
        ("megatron sharded", 1, "tensor 1"),
        ("megatron tensor", 1, FC1),
        ("megatron pipeline", 1, FC1),
        ("deepspeed 0", 0, "0.weight"),
        ("deepspeed 1", 0, "tensor 0"),
        ("deepspeed 2", 0, "tensor 0"),
        ("deepspeed 3", 0, "tensor 0"),
    ],
)
def test_the_stack_repeats_and_a_fault_is_placed(job, rank, tensor):
    stack, *options = job.split()
    program = Path(__file__).with_name(f"under_{stack}.py")
    arguments = ["--nproc", 2, "--steps", 4, "--", os.environ["STACKS_PYTHON"], program, *options]
    sound = reproduce(*arguments)
    assert sound["ok"] and "bit for bit over 4 steps on 2 ranks" in sound["answer"]
    assert place(reproduce(*arguments, "noise")) == (rank, 2, "gradients", tensor)
