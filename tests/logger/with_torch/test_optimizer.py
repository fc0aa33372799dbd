"""The official keys, from real torch optimizers."""

import pytest
import torch
from torch import optim

import mlptools
from compliance import official
from mlptools.check.options import AskedRules
from mlptools.run.optimizer import optimizer_name, optimizer_settings
from mlptools.run.rulebook import Rulebook
from tests.helpers import ROOT, TESTS, records, succeeded
from tests.ranks import answers
from tests.warm import warm

PROGRAM = TESTS / "logger/programs/run_ranks.py"


def weights(size=4):
    return [torch.nn.Parameter(torch.zeros(size))]


@pytest.mark.parametrize(
    ("benchmark", "optimizer", "expected"),
    [
        ("llama31_8b", optim.AdamW, {"opt_name": "adamw", "opt_adamw_beta_2": 0.999, "opt_adamw_epsilon": 1e-8}),
        ("llama2_70b_lora", optim.AdamW, {"opt_base_learning_rate": 0.5, "opt_adamw_weight_decay": 0.25}),
        ("retinanet", optim.Adam, {"opt_name": "adam", "opt_weight_decay": 0.25}),
        ("resnet", optim.SGD, {"sgd_opt_base_learning_rate": 0.5, "sgd_opt_weight_decay": 0.25, "sgd_opt_momentum": 0}),
        ("dlrm_dcnv2", optim.Adagrad, {"opt_adagrad_learning_rate_decay": 0, "opt_adagrad_epsilon": 1e-10}),
    ],
)
def test_each_benchmark_gets_its_own_spellings(benchmark, optimizer, expected):
    live = optimizer(weights(), lr=0.5, weight_decay=0.25)
    wanted = Rulebook(benchmark, "closed", AskedRules()).keys_with({"opt_name": optimizer_name(live)})
    assert optimizer_settings(live, wanted).items() >= expected.items()


def test_another_algorithm_is_not_called_adam():
    class FusedAdam(optim.Adam):
        def __init__(self, parameters):
            super().__init__(parameters)
            self.adam_w_mode = 1

    kinds = optim.Adamax, optim.NAdam, optim.RAdam, optim.ASGD, optim.RMSprop, FusedAdam
    assert [optimizer_name(kind(weights())) for kind in kinds] == [
        "adamax",
        "nadam",
        "radam",
        "asgd",
        "rmsprop",
        "adamw",
    ]
    assert Rulebook("oc20", "closed", AskedRules()).spelling_of_optimizer("adamw") == "AdamW"
    with pytest.raises(TypeError, match="a Linear is not an optimizer"):
        optimizer_name(torch.nn.Linear(1, 1))


def test_the_peak_rate_and_the_decay_of_the_groups_that_have_one(messages):
    groups = [{"params": weights(9), "weight_decay": 0}, {"params": weights(2), "weight_decay": 0.1, "eps": 0.125}]
    optimizer = optim.AdamW(groups, lr=0.5)
    optim.lr_scheduler.LambdaLR(optimizer, lambda step: step / 100)
    found = optimizer_settings(optimizer, [])
    assert (found["opt_base_learning_rate"], found["opt_adamw_weight_decay"]) == (0.5, 0.1)
    assert messages == ["opt_adamw_epsilon is 1e-08 for most parameters, which is logged, but 0.125 for others"]


def test_a_run_logs_its_optimizer_and_tells_every_rank_the_answer():
    assert answers(2, PROGRAM, "log_an_optimizer_and_evaluate") == [[False, True]] * 2
    betas = [(record.key[-1], record.value) for record in records() if "beta" in record.key]
    assert betas == [("1", 0.9), ("2", 0.95), ("2", 0.999)]
    with open("output-0") as output:
        assert "opt_adamw_beta_2 was logged as 0.95, but the optimizer has 0.999" in output.read()


@pytest.mark.parametrize("example", ["hooks.py", "plain_loop.py"])
def test_the_examples_pass(example):
    succeeded(warm(ROOT / "examples" / example))
    assert official.log_verdict("mlperf_compliance.log", "6.1.0") == "pass"
    assert [finding.rule for finding in mlptools.check_log("mlperf_compliance.log").findings] == ["cache-not-cleared"]
