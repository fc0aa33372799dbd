"""Megatron-Core's GPT, DDP, schedules and optimizer on CPUs: python under_megatron.py LAYOUT [noise]

The layout is "data", "sharded" (its distributed optimizer), "tensor" or "pipeline". Its calls of CUDA are stubbed.
"""

import contextlib
import os
import random
import sys

import torch
import torch.distributed as dist


class OnTheCpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.cuda:
            return args[0]
        if function is torch.Tensor.type and len(args) == 1:
            return function(*args).replace("torch.", "torch.cuda.")
        return function(
            *args, **{name: "cpu" if str(each) == "cuda" else each for name, each in (kwargs or {}).items()}
        )


vars(torch.cuda).update(
    current_device=lambda: "cpu",
    synchronize=lambda *_: None,
    manual_seed=torch.manual_seed,
    get_rng_state=lambda *_: torch.get_rng_state(),
    current_stream=lambda: None,
)
OnTheCpu().__enter__()

from megatron.core import distributed, optimizer, parallel_state, pipeline_parallel, tensor_parallel  # noqa: E402
from megatron.core.models.gpt import GPTModel, gpt_layer_specs  # noqa: E402
from megatron.core.transformer import TransformerConfig  # noqa: E402

LAYOUT, SEED = sys.argv[1], int(os.environ["MLPTOOLS_SEED"])
sizes = {
    "tensor_model_parallel_size": 1 + (LAYOUT == "tensor"),
    "pipeline_model_parallel_size": 1 + (LAYOUT == "pipeline"),
}
dist.init_process_group("gloo")
parallel_state.initialize_model_parallel(**sizes)
tensor_parallel.random.CudaRNGStatesTracker.fork = lambda *_, **__: contextlib.nullcontext()
tensor_parallel.random.initialize_rng_tracker()
torch.manual_seed(SEED)

config = TransformerConfig(
    num_layers=2,
    hidden_size=16,
    num_attention_heads=4,
    use_cpu_initialization=True,
    pipeline_dtype=torch.float32,
    hidden_dropout=0.0,
    attention_dropout=0.0,
    finalize_model_grads_func=distributed.finalize_model_grads,
    **sizes,
)
ends = {
    "pre_process": parallel_state.is_pipeline_first_stage(),
    "post_process": parallel_state.is_pipeline_last_stage(),
}
gpt = GPTModel(config, gpt_layer_specs.get_gpt_layer_local_spec(), vocab_size=32, max_sequence_length=8, **ends)
sharding = {"use_distributed_optimizer": LAYOUT == "sharded"}
model = distributed.DistributedDataParallel(config, distributed.DistributedDataParallelConfig(**sharding), gpt)
adam = optimizer.get_megatron_optimizer(optimizer.OptimizerConfig(lr=1e-3, clip_grad=0.0, **sharding), [model])
data = torch.Generator().manual_seed(SEED + parallel_state.get_data_parallel_rank())


def forward(batches, model):
    tokens = torch.randint(32, (2, 8), generator=data)
    mask = torch.ones(1, 1, 8, 8, dtype=torch.bool).triu(1)
    return model(tokens, torch.arange(8).expand(2, 8), mask, labels=tokens), lambda losses: (losses.mean(), {})


for step in range(10**6):
    model.zero_grad_buffer()
    adam.zero_grad()
    schedule = pipeline_parallel.get_forward_backward_func()
    schedule(
        forward_step_func=forward, data_iterator=None, model=model, num_microbatches=2, seq_length=8, micro_batch_size=2
    )
    if "noise" in sys.argv and step == 2 and dist.get_rank() == 1:
        gpt.decoder.layers[0].mlp.linear_fc1.weight.main_grad += random.SystemRandom().random()
    adam.step()
