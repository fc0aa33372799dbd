"""What settings_for and mlptools rules work out before there is any log."""

import math
import re

import numpy
import pytest

from mlptools import MlptoolsError, settings_for
from mlptools.spec import upstream
from tests.helpers import cli, cli_json


def test_choices_fix_further_settings():
    assert {"opt_end_learning_rate", "opt_learning_rate_decay_steps"}.isdisjoint(settings_for("llama31_8b", 32))
    chosen = {"opt_base_learning_rate": 3e-4, "opt_learning_rate_warmup_steps": numpy.int64(16)}
    settings = settings_for("llama31_8b", numpy.int64(32), **chosen)
    assert chosen.items() < settings.items() and type(settings["global_batch_size"]) is int
    assert (settings["opt_end_learning_rate"], settings["opt_learning_rate_decay_steps"]) == (3e-5, 1_199_984)


def test_the_written_rules_count_too():
    assert settings_for("llama2_70b_lora", 8) == {
        "global_batch_size": 8,
        "opt_gradient_clip_norm": 0.3,
        "opt_adamw_weight_decay": 1e-4,
        "lora_alpha": 32,
        "lora_rank": 16,
        "lora_dropout": 0.1,
    }


def test_a_value_that_only_a_later_rule_holds_is_found():
    assert settings_for("llama31_405b", 2304)["opt_learning_rate_warmup_steps"] == 4000
    prompts = settings_for("qwen35_397b_grpo", 512)["num_prompts_per_step"]
    assert (prompts, type(prompts)) == (32, int)


def test_a_rate_that_is_compared_exactly_passes_or_its_batch_size_is_refused():
    refused = 0
    for size in range(1000, 1060):
        try:
            assert settings_for("llama31_405b", size)["opt_base_learning_rate"] * 1152 == size * 8e-5
        except MlptoolsError as error:
            refused, quotient = refused + 1, size * 8e-5 / 1152
            assert f"the nearest legal sizes are {size - 1} and {size + 1}" in str(error)
            assert all((quotient + step * math.ulp(quotient)) * 1152 != size * 8e-5 for step in range(-4, 5))
    assert refused


@pytest.mark.parametrize(
    ("benchmark", "size", "chosen", "words"),
    [
        ("deepseekv3_671b", 1024, {}, "the nearest legal size is 15360"),
        ("qwen35_397b_grpo", 500, {}, "the nearest legal sizes are 496 and 512"),
        ("qwen35_397b_grpo", 512, {"num_prompts_per_step": 16}, "num_prompts_per_step is 16, expected 32"),
        ("dlrmv4", 8192, {"opt_base_learning_rate": 1e-3}, "expected 1.5e-06 or less"),
        ("llama2_70b_lora", 8, {"lora_alpha": 16}, "lora_alpha is 16, expected 32"),
        ("llama31_8b", 32, {"opt_adamw_beta_2": 0.999}, "expected 0.95"),
        ("llama31_8b", 32, {"opt_base_learning_rate": "1e-3"}, 'is "1e-3", expected a number'),
        ("llama31_8b", 32, {"opt_base_learning_rate": -1}, "expected 0 or more"),
        ("llama31_8b", 32, {"lowest_numerical_precision_in_attn": "bf16"}, '"bfloat16"'),
        ("llama31_8b", 32, {"base_learning_rate": 1e-3}, "the nearest is opt_base_learning_rate"),
        ("llama31_8b", 32, {"opt_learning_rate_warmup_steps": 2_000_000}, "decay_steps is -800000"),
        ("llama31_8b", 32, {"global_batch_size": 64}, "but global_batch_size is 64"),
        ("llama31_8b", 32, {"ruleset": "4.1"}, "only in training 5.1.0"),
        ("llama3_8b", 32, {}, "the nearest is llama31_8b"),
        *(("llama31_8b", size, {}, "expected a whole number") for size in (0, 1.5, True, "32", math.nan, math.inf)),
    ],
)
def test_what_is_illegal_is_refused_with_what_is_legal(benchmark, size, chosen, words):
    with pytest.raises(MlptoolsError, match=re.escape(words)):
        settings_for(benchmark, size, **chosen)


def test_a_batch_size_beyond_the_references_draws_a_warning(messages):
    assert settings_for("llama31_8b", 4096)["global_batch_size"] == 4096
    assert len(messages) == 1 and "fails the RCP check" in messages[0]


def test_rules_prints_values_evaluations_and_the_references_hyperparameters():
    output = " ".join(cli("rules", "deepseekv3_671b", "--ruleset", "6.1.0", "--batch-size", 16384).stdout.split())
    assert "opt_base_learning_rate once 2.4e-05;" in output and "**" not in output and "floor(" not in output
    assert "Evaluate at 704512 samples, then every 16384: 704512, 720896," in output
    assert "The reference's hyperparameters at batch size 16384: opt_base_learning_rate 2.4e-05" in output
    assert output.count('"nvfp4"') == 1


@pytest.mark.parametrize(
    ("benchmark", "size", "points"),
    [
        ("dlrmv4", 8192, [25 * 2293760, 26 * 2293760]),  # the blocks that its rule file's comment names
        ("dlrmv4", 32768, [41 * 2293760, 42 * 2293760]),
        ("qwen35_397b_grpo", 256, [4608, 4864]),
        ("llama31_405b", 1152, [276480, 294912]),
        ("rgat", 4096, [0.05, 0.1]),
    ],
)
def test_rules_as_json(benchmark, size, points):
    found = cli_json("rules", benchmark, "--batch-size", size)
    assert (found["schema"], found["benchmark"], found["batch_size"]) == (1, benchmark, size)
    assert found["settings"] == settings_for(benchmark, size) and found["evaluations"][:2] == points
    assert "gradient_accumulation_steps" in found["to_choose"] and not found["to_choose"].keys() & found["settings"]
    assert found["rcp"]["minimum"] <= found["rcp"]["mean"] <= found["evaluations"][-1]


def test_rules_lists_the_batch_sizes_for_some_accelerators():
    found = cli_json("rules", "qwen35_397b_grpo", "--accelerators", 24)["batch_sizes"]
    assert [each["batch_size"] for each in found] == list(range(48, 1025, 48))
    rows = [line.split() for line in cli("rules", "deepseekv3_671b", "--accelerators", 1024).stdout.splitlines()[4:-1]]
    assert [(row[0], row[1], row[-1]) for row in rows] == [
        (str(size), str(size // 1024), str(size * 43)) for size in range(15360, 18433, 1024)
    ]
    assert all(int(row[4]) == math.ceil(int(row[2]) / int(row[0])) for row in rows)
    assert "--format json lists the others" in cli("rules", "flux1", "--accelerators", 8).stdout
    assert "No legal batch size" in cli("rules", "llama31_8b", "--accelerators", 1000).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("deepseekv3_671b --batch-size 512", "the nearest legal size is 15360"),
        ("flux1 --batch-size 512 --accelerators 8", "not allowed with"),
        ("flux1 --division open --accelerators 8", "no references"),
        ("--accelerators 8", "--accelerators goes with a benchmark's name"),
        ("late-start --format json", "--format goes with a benchmark's name"),
    ],
)
def test_rules_refuses(arguments, words):
    done = cli("rules", *arguments.split())
    assert done.returncode == 2 and words in done.stderr and not done.stdout


def test_samples_are_samples_where_the_rcp_checker_reads_them_from_epoch_num(monkeypatch):
    expected, tables = cli_json("rules", "llama31_8b", "--batch-size", 32), upstream.rcp_tables()
    of_4_1_25 = upstream.RcpTables(tables.runs, tables.counted_in_samples - {"llama31_8b"})
    monkeypatch.setattr(upstream, "rcp_tables", lambda: of_4_1_25)
    assert cli_json("rules", "llama31_8b", "--batch-size", 32) == expected and expected["unit"] == "samples"
