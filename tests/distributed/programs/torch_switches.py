"""Runs its argument as code, and writes down torch's switches for determinism and its next draw."""

import json
import os
import sys
from pathlib import Path

import torch

import mlptools  # noqa: F401 (for the argument)

cudnn = torch.backends.cudnn
cudnn.benchmark = True
exec(sys.argv[1])
is_on, only_warns = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
workspace = os.environ.get("CUBLAS_WORKSPACE_CONFIG")
switches = [is_on, only_warns, cudnn.deterministic, cudnn.benchmark, workspace, torch.rand(1).item()]
Path("switches").write_text(json.dumps(switches))
