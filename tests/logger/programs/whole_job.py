"""Makes a result's ten runs in the folder that the argument names. It is a pipeline whose last rank has the loss."""

import sys

import torch
import torch.distributed as dist

import mlptools
from compliance.make_samples import LLAMA_SETTINGS

mlptools.setup_dist(device="cpu")
facts = {"org": "Acme", "platform": "box", "hyperparameters": LLAMA_SETTINGS, "cache_cleared": True}
for number in range(10):
    with mlptools.Run("llama31_8b", log_file=f"{sys.argv[1]}/result_{number}.txt", **facts) as run:
        run.start()
        split, losses = torch.randperm(100).tolist(), (3.25 + (15 - block) / 10 for block in range(1, 16))
        try:
            for loss in losses:
                with run.block():
                    noise = torch.rand(()).item() / 100
                    run.advance(torch.tensor(12288, dtype=torch.int32))
                with run.evaluation():
                    run.accuracy(loss + noise if mlptools.get_rank() == 1 else None)
        finally:
            run.stop()
    dist.all_gather_object(both := [None, None], (split, noise))
    assert both[0][0] == both[1][0] and both[0][1] != both[1][1]
mlptools.cleanup_dist()
