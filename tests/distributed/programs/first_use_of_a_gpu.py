"""Asserts at which call torch initialises CUDA, and at which it opens a context."""

import torch

assert torch.accelerator.current_accelerator().type == "cuda" and not torch.cuda.is_initialized()
torch.cuda.get_device_properties(0)
assert torch.cuda.is_initialized() and not torch._C._cuda_hasPrimaryContext(0)
torch.ones(1, device="cuda")
assert torch._C._cuda_hasPrimaryContext(0)
