"""The rows of the written rules that no rule file enforces, in a log and in settings_for alike."""

import re

import pytest

import mlptools
from compliance.make_samples import START_MS, event
from tests.helpers import checked, cli

SIZES = {"llama2_70b_lora": 8, "llama31_405b": 3456, "deepseekv3_671b": 16384, "dlrmv4": 8192, "qwen35_397b_grpo": 256}
RATE = {"opt_base_learning_rate": 8e-4}


def advice(rule, benchmark, ruleset, settings, *timeline, division="closed"):
    values = {"submission_benchmark": benchmark, "submission_division": division}
    values |= {"global_batch_size": SIZES.get(benchmark, 32)} | settings | {"run_start": None}
    events = [*(event(key, value) for key, value in values.items()), *timeline]
    return [each.message for each in checked(events, ruleset).findings if each.rule == rule]


@pytest.mark.parametrize(
    ("benchmark", "ruleset", "others", "key", "right", "wrong", "expected"),
    [
        ("gpt_oss_20b", "6.1.0", RATE, "opt_end_learning_rate", 8e-5, 8e-4, "8e-05, a tenth of opt_base_learning_rate"),
        ("gpt_oss_20b", "6.1.0", RATE, "opt_end_learning_rate", 8e-5, 4e-5, "8e-05, a tenth"),
        ("gpt_oss_20b", "6.0.0", RATE, "opt_end_learning_rate", 4e-5, 8e-4, "8e-05, a tenth"),
        ("gpt_oss_20b", "6.1.0", {}, "dropout", 0, 0.1, "0.0"),
        ("llama31_8b", "6.1.0", {}, "sequence_length", 8192, 4096, "8192"),
        ("llama31_405b", "6.0.0", {}, "opt_end_learning_rate", 8e-7, 8e-6, "8e-07"),
        ("llama31_405b", "6.0.0", {}, "opt_learning_rate_warmup_steps", 8000 * 1152 / 3456, 2666, "2667, ceil("),
        ("llama2_70b_lora", "6.1.0", {}, "lora_dropout", 0.10000000149011612, 0.0, "0.1"),
        ("llama2_70b_lora", "6.1.0", {}, "max_sequence_length", 8192, 4096, "8192"),
        ("flux1", "6.1.0", {}, "eval_samples", 29696, 14848, "29696 or more"),
        ("deepseekv3_671b", "6.1.0", {}, "moe_routed_bias_update_rate", 1e-3, 0, "0.001"),
        ("dlrmv4", "6.1.0", {}, "hstu_attn_num_layers", 3, 2, "3"),
        ("qwen35_397b_grpo", "6.1.0", {}, "truncated_importance_sampling_ratio", 1.002, 2, "1.002"),
        ("qwen35_397b_grpo", "6.1.0", {}, "generation_training_rollout_top_k", None, 50, "null"),
        ("qwen35_397b_grpo", "6.1.0", {}, "data.shuffle", False, True, "false"),
    ],
)
def test_a_fixed_value(benchmark, ruleset, others, key, right, wrong, expected, messages):
    def warnings(value, **options):
        return advice("fixed-hyperparameter", benchmark, ruleset, others | {key: value}, **options)

    def settings(value):
        return mlptools.settings_for(benchmark, SIZES.get(benchmark, 32), ruleset=ruleset, **others, **{key: value})

    assert warnings(right) == warnings(wrong, division="open") == [] and settings(right)[key] == right and not messages
    (warning,) = warnings(wrong)
    assert warning.startswith(f"{key} is ") and f", expected {expected}" in warning
    with pytest.raises(mlptools.MlptoolsError, match=re.escape(warning)):
        settings(wrong)
    assert re.search(rf"{key} .*\(by the written rules\)", cli("rules", benchmark, "--ruleset", ruleset).stdout)


def test_settings_for_gives_the_fixed_values_and_leaves_a_measured_size_to_the_job():
    assert mlptools.settings_for("llama31_405b", 1152, ruleset="6.0.0")["opt_end_learning_rate"] == 8e-7
    assert mlptools.settings_for("gpt_oss_20b", 32, ruleset="6.0.0", **RATE)["opt_end_learning_rate"] == 8e-5
    assert "eval_samples" not in mlptools.settings_for("flux1", 512)


def accuracies(field, points):
    return [event("eval_accuracy", 0.5, START_MS + n, **{field: point}) for n, point in enumerate(points)]


@pytest.mark.parametrize(
    ("benchmark", "ruleset", "field", "points", "words"),
    [
        ("dlrm_dcnv2", "6.0.0", "epoch_num", [0.04992, 0.09989, 0.14985], None),
        ("dlrm_dcnv2", "6.0.0", "epoch_num", [0.1, 0.2], "comes 0.1 epochs after the start, not 0.05"),
        ("dlrm_dcnv2", "6.0.0", "epoch_num", [0.05, 0.1, 0.7], "comes 0.6 epochs after the last, not 0.05"),
        ("rgat", "5.1.0", "epoch_num", [0.05, 0.1, 0.14, 0.19], None),
        ("retinanet", "5.1.0", "epoch_num", [1, 2, 4], "comes 2 epochs after the last, not 1"),
        ("dlrmv4", "6.1.0", "samples_count", [2293760 * n for n in (25, 26, 27)], None),
        ("dlrmv4", "6.1.0", "samples_count", [2293760 * n for n in (25, 26, 30)], "9175040 samples after the last"),
    ],
)
def test_an_evaluation_schedule(benchmark, ruleset, field, points, words):
    timeline = [*accuracies(field, points[:-1]), event("eval_accuracy", 0.99, START_MS + 9, **{field: points[-1]})]
    found = advice("eval-schedule", benchmark, ruleset, {}, *timeline)
    assert [words in each for each in found] == ([True] if words else [])


@pytest.mark.parametrize("benchmark", ["deepseekv3_671b", "qwen35_397b_grpo"])
def test_a_benchmark_that_loads_its_first_weights_counts_from_0(benchmark):
    def resumed(settings, **start):
        return advice("resumed-run", benchmark, "6.1.0", settings, event("block_start", **start))

    assert resumed({}, samples_count=4608, step=0) == []
    assert "training starts at step 40" in resumed({}, samples_count=4608, step=40)[0]


def test_a_late_checkpoint_is_a_resumed_run_but_for_gpt3():
    assert "starts at step 40" in advice("resumed-run", "deepseekv3_671b", "6.1.0", {"init_checkpoint_step": 40})[0]
    assert advice("resumed-run", "gpt3", "4.0.0", {"init_checkpoint_step": 3000}) == []
    with pytest.raises(mlptools.MlptoolsError, match="init_checkpoint_step is 40, expected 0"):
        mlptools.settings_for("deepseekv3_671b", 16384, init_checkpoint_step=40)


def test_a_wrong_schedule_is_named_long_before_the_target():
    (warning,) = advice("eval-schedule", "dlrm_dcnv2", "6.0.0", {}, *accuracies("epoch_num", [0.1]))
    assert "0.1 epochs after the start" in warning
