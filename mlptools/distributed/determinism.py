"""Turn on what torch offers for results that repeat bit for bit, and say what is out of its reach."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from mlptools import environment, messages
from mlptools.distributed.devices import CPU, touched_accelerator
from mlptools.distributed.ranks import current_group, known_world_size

NCCL_CURE = "Megatron's deterministic mode sets NCCL_ALGO=Ring and NVTE_ALLOW_NONDETERMINISTIC_ALGO=0"

_CUBLAS_VARIABLE = "CUBLAS_WORKSPACE_CONFIG"
_CUBLAS_VALUES = (":4096:8", ":16:8")


def make_deterministic() -> None:
    """Choose deterministic algorithms in torch, cuDNN and cuBLAS. Rank 0 warns of what may still vary."""
    torch = sys.modules.get("torch")
    limits = list(_limits(torch))  # as things were before
    if torch:
        os.environ[_CUBLAS_VARIABLE] = environment.read(_CUBLAS_VARIABLE) or _CUBLAS_VALUES[0]
        if not torch.are_deterministic_algorithms_enabled():  # or the script's own warn_only would be lost
            torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
        torch.backends.mkldnn.deterministic = True
    if current_group().rank == 0:
        for limit in limits:
            messages.warn_once(f"deterministic=True {limit}")


def is_deterministic() -> bool:
    """Tell whether torch uses only deterministic algorithms, whoever has asked it to."""
    torch = sys.modules.get("torch")
    return bool(torch and torch.are_deterministic_algorithms_enabled())


def has_fixed_hashes() -> bool:
    """Tell whether Python was started with a hash seed. To set PYTHONHASHSEED later changes nothing."""
    if not sys.flags.hash_randomization:
        return True
    try:
        variables = environment.at_start_of(os.getpid())
    except OSError:
        variables = dict(os.environ)
    return variables.get("PYTHONHASHSEED", "").isdigit() and not sys.flags.ignore_environment


def _limits(torch: Any) -> Iterator[str]:
    if not has_fixed_hashes():
        yield (
            "cannot fix the order of sets, as Python has started with a random hash seed; "
            "export PYTHONHASHSEED=0, or use mlptools launch"
        )
    if not torch:
        yield "has no switches to turn on, as they are torch's and torch is not installed"
        return
    device, workspace = touched_accelerator(), environment.read(_CUBLAS_VARIABLE)
    if workspace and workspace not in _CUBLAS_VALUES:
        yield f"keeps your {_CUBLAS_VARIABLE}={workspace}, but cuBLAS promises to repeat with {_CUBLAS_VALUES[0]}"
    elif not workspace and device.type == "cuda" and device.module.memory_allocated():  # a workspace would count
        yield f"may be too late for cuBLAS, as the GPU is in use; export {_CUBLAS_VARIABLE}={_CUBLAS_VALUES[0]}"
    if device.type == "cuda" and known_world_size() > 1 and not environment.read("NCCL_ALGO"):
        yield f"leaves NCCL its choice of algorithm, and with it the order of the ranks' sums; {NCCL_CURE}"
    if device is not CPU and device.type != "cuda":
        yield f"sets only torch's own switches, which the libraries for {device.type} may not heed"
