"""What the closed division's written rules fix and no rule file holds: values (9.1) and schedules (9.4)."""

import math

from msgspec import Struct

from mlptools.spec.rounds import Round

TENTH_OF_BASE_RATE = "a tenth of opt_base_learning_rate"
FIXED_VALUES: dict[str, dict[str, float | str]] = {
    "llama2_70b_lora": {"lora_alpha": 32, "opt_gradient_clip_norm": 0.3, "opt_adamw_weight_decay": 1e-4},
    "llama31_8b": {"opt_end_learning_rate": TENTH_OF_BASE_RATE},
}


class Schedule(Struct, frozen=True):
    samples: int  # between evaluations, before rounding up to whole batches
    skipped: tuple[float, int] | None = None  # (a, b): the first floor(a * batch + b) are left out
    has_fixed_start: bool = True

    def interval(self, batch: float) -> float:
        return math.ceil(self.samples / batch) * batch

    def first(self, batch: float) -> float:
        skipped = math.floor(self.skipped[0] * batch + self.skipped[1]) if self.skipped else 0
        return (skipped + 1) * self.interval(batch)

    def __str__(self) -> str:
        if self.samples == 1:
            return "after every batch"
        words = f"every {self.samples} samples, rounded up to whole batches"
        if self.skipped:
            words += f", skipping the first floor({self.skipped[0]} * global_batch_size + {self.skipped[1]})"
        return words


# With the first round in which each is known to have held.
_SCHEDULES = {
    "llama31_8b": ("5.1.0", Schedule(12288)),
    "gpt_oss_20b": ("6.0.0", Schedule(12288)),
    "llama31_405b": ("5.1.0", Schedule(18432, (0.0026, 12))),
    "llama2_70b_lora": ("4.1.0", Schedule(384, (0.125, 2))),
    "flux1": ("5.1.0", Schedule(262144)),
    "deepseekv3_671b": ("6.0.0", Schedule(1, has_fixed_start=False)),
}


def schedule_for(ruleset: Round, benchmark: str | None, division: str | None) -> Schedule | None:
    if division != "closed" or benchmark not in _SCHEDULES:
        return None
    since, schedule = _SCHEDULES[benchmark]
    return schedule if ruleset.is_at_least(since) else None
