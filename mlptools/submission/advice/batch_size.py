"""Advice on whether the logged batch sizes fit the system."""

import math
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.submission.advice import ScoredResult, about
from mlptools.submission.checks.system_file import accelerators_of, read_system
from mlptools.text import is_size, rounded

_SIZES = ("micro_batch_size", "gradient_accumulation_steps", "global_batch_size")
_SHARING_A_BATCH = ("tensor_parallelism", "pipeline_parallelism", "context_parallelism")


@advice(
    "batch-arithmetic",
    "note",
    why="The global batch is the model's replicas times the micro batch times the accumulation steps. A replica "
    "takes as many accelerators as the tensor, pipeline and context parallelism give, and in some frameworks the "
    "expert parallelism too. Where a log does not give those, any whole number is allowed.",
    fix="Log the values that the run used, and check the system file's counts.",
)
@about(ScoredResult)
def batch_arithmetic(subject: ScoredResult) -> Iterator[Remark]:
    """Find the first run whose global batch cannot be made of its micro batches on this system."""
    result = subject.result
    _, accelerators = accelerators_of(read_system(result.folder.system_file) or {})
    if not accelerators or result.is_weak_scaling:  # where a run has only a part of the system
        return
    for run in result.runs:
        sizes = {key: int(value) for key, value in run.log.settings.items() if is_size(value)}
        if not all(key in sizes for key in _SIZES):
            continue
        micro, steps, batch = (sizes[key] for key in _SIZES)
        sharing = math.prod(sizes.get(key, 1) for key in _SHARING_A_BATCH)
        further, rest = divmod(accelerators * micro * steps, batch * sharing)
        is_all_logged = all(key in sizes for key in _SHARING_A_BATCH)
        if rest or (sizes.get("expert_parallelism", 1) if is_all_logged else accelerators) % further:
            divided = f" / {rounded(sharing)} for each replica" if sharing > 1 else ""
            product = f"{accelerators} accelerators{divided} x {rounded(micro)} x {rounded(steps)}"
            yield Remark(f"{product} is not {rounded(batch)}: are {_SIZES[0]}, {_SIZES[1]} and {_SIZES[2]} right?")
            return
