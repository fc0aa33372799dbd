"""Advice on whether the logged batch sizes fit the system."""

import math
import re
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.spec.benchmarks import benchmark_named
from mlptools.submission.advice import ScoredResult, about
from mlptools.submission.load.system import accelerators_of, read_system
from mlptools.text import is_size, rounded

_SIZES = ("micro_batch_size", "gradient_accumulation_steps", "global_batch_size")
_SHARING_A_BATCH = ("tensor_parallelism", "pipeline_parallelism", "context_parallelism")
_TPU = r"(?<![a-z])tpu|trillium|ironwood"
_OF_TWO_DEVICES = rf"{_TPU}|mi250|max\W*1550"


@advice(
    "batch-arithmetic",
    "note",
    why="The global batch is the model's replicas times the micro batch times the accumulation steps. A replica "
    "takes as many accelerators as the tensor, pipeline and context parallelism give, and in some frameworks the "
    "expert parallelism too. Where a log does not give those, any whole number is allowed. "
    "A TPU, an MI250 or a Max 1550 may count as two devices, and on a TPU the micro batch may be a device's. "
    "In qwen35_397b_grpo, any accelerators that the replicas leave are taken to generate.",
    fix="Log the values that the run used, and check the system file's counts.",
)
@about(ScoredResult)
def batch_arithmetic(subject: ScoredResult) -> Iterator[Remark]:
    """Find the first run whose global batch cannot be made of its micro batches on this system."""
    result = subject.result
    system = read_system(result.folder.system_file) or {}
    model, accelerators = accelerators_of(system)
    if not accelerators or result.is_weak_scaling:  # where a run has only a part of the system
        return
    names = f"{model} {system.get('system_name')}".lower()
    device_counts = (accelerators, 2 * accelerators) if re.search(_OF_TWO_DEVICES, names) else (accelerators,)
    for run in result.runs:
        sizes = {key: int(value) for key, value in run.log.settings.items() if is_size(value)}
        if not all(key in sizes for key in _SIZES):
            continue
        sharing = math.prod(sizes.get(key, 1) for key in _SHARING_A_BATCH)
        sharings = (sharing, 1) if re.search(_TPU, names) else (sharing,)  # MaxText's batch size is a device's
        adds_up = _fits_in if benchmark_named(result.benchmark).generates_apart else _adds_up
        if not any(adds_up(sizes, devices, each) for devices in device_counts for each in sharings):
            micro, steps, batch = (rounded(sizes[key]) for key in _SIZES)
            divided = f" / {rounded(sharing)} for each replica" if sharing > 1 else ""
            product = f"{accelerators} accelerators{divided} x {micro} x {steps}"
            yield Remark(f"{product} is not {batch}: are {_SIZES[0]}, {_SIZES[1]} and {_SIZES[2]} right?")
            return


def _adds_up(sizes: dict[str, int], devices: int, sharing: int) -> bool:
    """Return whether the global batch can be made on these devices, if `sharing` of them work on one micro batch."""
    micro, steps, batch = (sizes[key] for key in _SIZES)
    further, rest = divmod(devices * micro * steps, batch * sharing)
    is_all_logged = all(key in sizes for key in _SHARING_A_BATCH)
    return not rest and (sizes.get("expert_parallelism", 1) if is_all_logged else devices) % further == 0


def _fits_in(sizes: dict[str, int], devices: int, sharing: int) -> bool:
    """Return whether the global batch can be made on some of these devices."""
    micro, steps, batch = (sizes[key] for key in _SIZES)
    replicas, rest = divmod(batch, micro * steps)
    return not rest and replicas * sharing <= devices
