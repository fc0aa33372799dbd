"""A whole run that trains on the device named in the first argument, under any launcher."""

import importlib
import sys

import torch

import mlptools

KIND = sys.argv.pop(1)
if KIND == "xla":
    importlib.import_module("torch_xla")
llama = importlib.import_module("llama")

device = mlptools.setup_dist(device="cpu" if KIND == "cpu" else None)
assert device.type == KIND
with llama.new_run(check="strict") as run:
    weight = torch.zeros((), device=device, requires_grad=True)
    run.start()
    for _ in range(20):
        with run.block():
            inputs = 1 + torch.rand(8, device=device)
            loss = ((weight * inputs - 5 * inputs) ** 2).mean()
            (gradient,) = torch.autograd.grad(loss, weight)
            torch.distributed.all_reduce(gradient)
            weight.data -= 0.1 * gradient / mlptools.get_world_size()
            run.advance(12288)
        with run.evaluation():
            torch.distributed.all_reduce(total := loss.detach())
            is_reached = run.accuracy(total / mlptools.get_world_size())
        if is_reached:
            break
    run.stop(is_reached)
mlptools.cleanup_dist()
