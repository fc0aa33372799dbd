"""What a size or a rate must be in any round, whatever its rule lets through."""

import math
from typing import Any

from mlptools.text import is_number, is_size

SIZES = ("global_batch_size", "gradient_accumulation_steps", "micro_batch_size", "train_samples", "eval_samples")
_NEVER_NEGATIVE = (
    "learning_rate",
    "weight_decay",
    "warmup_steps",
    "decay_steps",
    "clip_norm",
    "epsilon",
    "eval_accuracy",
)


def has_bounds(key: str) -> bool:
    """Return whether a key is that of a size or a rate."""
    return key in SIZES or key.endswith(_NEVER_NEGATIVE)


def expected_of_any(key: str, value: Any) -> str | None:
    """Return in words what a size or a rate must be, if this value is not that."""
    if key in SIZES:
        return None if is_size(value) else "a positive whole number"
    if not has_bounds(key):
        return None
    return "a number" if not is_number(value) or math.isnan(value) else "0 or more" if value < 0 else None
