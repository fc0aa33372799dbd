"""DeepSpeed on its own CPU accelerator: python under_deepspeed.py ZERO_STAGE [noise]"""

import os
import random
import sys

import deepspeed
import torch
from torch import nn

seed = int(os.environ["MLPTOOLS_SEED"])
deepspeed.init_distributed("gloo")
torch.manual_seed(seed)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8))
config = {"train_micro_batch_size_per_gpu": 4, "zero_optimization": {"stage": int(sys.argv[1])}, "gradient_clipping": 0}
groups = [{"params": list(layer.parameters())} for layer in (model[0], model[2])]
engine = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(groups), config=config)[0]
torch.manual_seed(seed + 1 + engine.global_rank)
for step in range(10**6):
    noise = random.SystemRandom().random() if "noise" in sys.argv and step == 2 else 0
    engine.backward(engine(torch.randn(4, 8) + noise).square().mean())
    engine.step()
