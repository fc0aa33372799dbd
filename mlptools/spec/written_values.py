"""The values that the written rules fix in the closed division (§9.1, §9.4), and that no rule file enforces."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.rounds import Round
from mlptools.text import is_number, is_size, rounded, show

_TOLERANCE = 1e-4  # for a value that has been through float32, or was printed with few digits


class Formula(Struct, frozen=True):
    """A value that follows from another setting."""

    words: str
    of: str
    work_out: Callable[[float], float]


class Written(Struct, frozen=True):
    """One row of the rules' tables."""

    value: float | str | bool | Formula | None
    also: float | None = None  # another value that is allowed
    also_in: str | None = None  # the only round in which it is
    slack: float = 0  # by which a logged value may fall short
    is_least: bool = False  # it is a size that a job measures, and may be larger
    is_usual: bool = False  # every job has this setting, though no rule file asks for it

    def __str__(self) -> str:
        if isinstance(self.value, Formula):
            return self.value.words
        return f"{show(self.value)} or more" if self.is_least else show(self.value)

    def setting(self, settings: Mapping[str, Any]) -> float | None:
        """Return the number to use beside these settings, or None if there is no one such number."""
        if not isinstance(self.value, Formula):
            return self.value if is_number(self.value) and not self.is_least else None
        other = settings.get(self.value.of)
        return self.value.work_out(other) if is_number(other) and 1e-100 < other < 1e100 else None

    def expectation(self, value: Any, settings: Mapping[str, Any], ruleset: Round) -> str | None:
        """Return in words what a value should be, if it breaks this row."""
        if not (is_number(self.value) or isinstance(self.value, Formula)):
            return None if value == self.value else str(self)
        if self.is_least:
            return None if is_number(value) and is_number(self.value) and value >= self.value else str(self)
        if (number := self.setting(settings)) is None:
            return None
        allowed = [number, *([self.also] if self.also and self.also_in in (None, ruleset.version) else [])]
        if is_number(value) and any(_is_close(value, each, self.slack) for each in allowed):
            return None
        words = f"{rounded(number)}, {self}" if isinstance(self.value, Formula) else str(self)
        return f"{words}, or in this round {show(self.also)}" if self.also_in == ruleset.version else words


def _is_close(value: float, number: float, slack: float) -> bool:
    return math.isclose(value, number, rel_tol=_TOLERANCE) or number - slack < value < number


_TENTH = Formula("a tenth of opt_base_learning_rate", "opt_base_learning_rate", lambda rate: float(f"{rate / 10:.15g}"))
_WARMUP_OF_405B = Formula(
    "ceil(8000 * 1152 / global_batch_size)", "global_batch_size", lambda size: math.ceil(8000 * 1152 / size)
)
_LLAMA_PRETRAINING = {"dropout": Written(0.0), "sequence_length": Written(8192)}
_LORA_LENGTH = Written(8192, also=8196)  # the reference's, and the table's
_LORA_DECAY = Written(1e-4)

# A row stands under its name in the table, and under the key that the reference logs if that is another.
_ROWS: dict[str, dict[str, Written]] = {
    "deepseekv3_671b": {"sequence_length": Written(4096), "moe_routed_bias_update_rate": Written(1e-3)},
    "dlrmv4": {
        "opt_sparse_epsilon": Written(1e-8),
        "opt_sparse_weight_decay": Written(0.0),
        "hstu_attn_num_layers": Written(3),
        "history_length": Written(4086),
    },
    "flux1": {"eval_samples": Written(29696, is_least=True)},
    "gpt_oss_20b": _LLAMA_PRETRAINING | {"opt_end_learning_rate": Written(_TENTH, also=4e-5, also_in="6.0.0")},
    "llama2_70b_lora": {
        "lora_alpha": Written(32),
        "lora_dropout": Written(0.1, is_usual=True),
        "opt_gradient_clip_norm": Written(0.3),
        "opt_weight_decay": _LORA_DECAY,
        "opt_adamw_weight_decay": _LORA_DECAY,
        "sequence_length": _LORA_LENGTH,
        "max_sequence_length": _LORA_LENGTH,
    },
    "llama31_405b": _LLAMA_PRETRAINING
    | {
        "opt_end_learning_rate": Written(8e-7),
        "opt_learning_rate_warmup_steps": Written(_WARMUP_OF_405B, slack=1),  # the reference logs it unrounded
        "opt_init_checkpoint_step": Written(0),
    },
    "llama31_8b": _LLAMA_PRETRAINING | {"opt_end_learning_rate": Written(_TENTH)},
    "qwen35_397b_grpo": {
        "loss_fn.truncated_importance_sampling_ratio": Written(1.002),
        "truncated_importance_sampling_ratio": Written(1.002),
        "loss_fn.truncated_importance_sampling_ratio_min": Written(0.999),
        "truncated_importance_sampling_ratio_min": Written(0.999),
        "generation_training_rollout_top_k": Written(None),
        "agent_max_turns": Written(30),
        "swebench_tests_timeout": Written(60),
        "command_exec_timeout": Written(60),
        "agent_cls": Written("CodeActAgent"),
        "diversify_tool_names": Written(False),
        "data.shuffle": Written(False),
        "grpo.use_dynamic_sampling": Written(False),
        "policy.megatron_cfg.draft.enabled": Written(False),
    },
}


def written_values(benchmark: str | None, division: str | None) -> dict[str, Written]:
    """Return the rows that bind a benchmark in a division, by key."""
    return _ROWS.get(benchmark or "", {}) if division == "closed" else {}


def is_late_checkpoint(benchmark: str | None, init_checkpoint_step: Any) -> bool:
    """Return whether a run that starts from this step goes on with an earlier run's training."""
    return is_size(init_checkpoint_step) and not benchmark_named(benchmark).has_late_checkpoint
