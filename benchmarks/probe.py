"""Time what the probe of `reproduce` adds to an optimizer's step on one CPU thread: python -m benchmarks.probe"""

import os
import resource
import tempfile

import torch

from benchmarks.measure import in_turns
from mlptools import environment
from mlptools.reproduce.probe import optimizers

_MOST_GROWTH = 15  # for ten times the work, with room for noise


class _Idle(torch.optim.Optimizer):
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        pass


def _seconds_of_a_step(tensors: int, size: int) -> float:
    model = torch.nn.ParameterList(torch.randn(size // 4 // tensors) for _ in range(tensors))
    for weight in model.parameters():
        weight.grad = torch.randn_like(weight)
    peak, optimizer = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, _Idle(model.parameters(), {})
    optimizer.step()  # the first also looks for the weights' names
    (seconds,) = in_turns(5, optimizer.step)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024
    print(f"{size / 2**20:.0f} MiB in {tensors} tensors: {seconds:.3f} s a step, {grown:.0f} MiB more at the peak")
    return seconds


def main() -> None:
    torch.set_num_threads(1)
    _Idle([torch.ones(1)], {})  # which imports the compiler
    with tempfile.TemporaryDirectory() as folder:
        os.environ[environment.TRACE] = folder
        optimizers.follow()
        for small, large in [((1000, 2**20), (10_000, 10 * 2**20)), ((10, 2**30 // 10), (100, 2**30))]:
            less, more = _seconds_of_a_step(*small), _seconds_of_a_step(*large)
            if more > _MOST_GROWTH * less:
                raise SystemExit(f"ten times the weights take {more / less:.1f} times as long")


if __name__ == "__main__":
    main()
