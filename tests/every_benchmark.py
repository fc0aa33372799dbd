"""What a job needs for any benchmark of the last three rounds, taken from mlptools rules. No benchmark is named."""

import re
import shutil
from pathlib import Path

import pytest

import mlptools
from compliance import official
from mlptools.check.plan.batch_sizes import reference_sizes
from mlptools.check.plan.overview import overview
from mlptools.check.plan.solver import Subject
from mlptools.spec import rounds
from tests.helpers import cli_json

_ROUNDS = rounds.matching(None, "training")[-3:]
_SUBJECTS = [Subject(each, name) for each in _ROUNDS for name in each.benchmarks]
# An old mlperf-logging has older rounds, for some of whose benchmarks no schedule is known.
SUBJECTS = [each for each in _SUBJECTS if each.ruleset.is_at_least("5.1.0") or overview(each, None).schedule]


def for_each(subjects):
    return pytest.mark.parametrize("subject", subjects, ids=lambda each: f"{each.ruleset.version}-{each.benchmark}")


every_benchmark = for_each(SUBJECTS)


class Job:
    """A job at the largest batch size that has a reference. Its accuracy reaches the target at the reference's mean."""

    def __init__(self, subject):
        self.benchmark, self.ruleset = subject.benchmark, subject.ruleset.version
        self.batch_size = reference_sizes(subject)[-1]
        self.rules = cli_json("rules", self.benchmark, "--ruleset", self.ruleset, "--batch-size", self.batch_size)
        self.settings, chosen = self.rules["settings"], {}
        for key, allowed in self.rules["to_choose"].items():
            if key not in self.settings:  # an earlier choice may have fixed it
                chosen[key] = self._choice(key, allowed)
                self.settings = mlptools.settings_for(self.benchmark, self.batch_size, ruleset=self.ruleset, **chosen)
        self.samples_per_unit = self.settings["train_samples"] if self.rules["unit"] == "epochs" else 1
        self.options = {"org": "Org", "platform": "test", "status": "onprem", "cache_cleared": True, "check": "strict"}
        self.options |= {"ruleset": self.ruleset, "log_file": "result/result_0.txt"}
        self.options["hyperparameters"] = dict(sorted(self.settings.items()))

    def accuracy(self, samples):
        limit, is_upper = float(re.search(r" ([\d.]+)", self.rules["target"])[1]), "less" in self.rules["target"]
        has_converged = samples >= self.rules["rcp"]["mean"] * self.samples_per_unit
        return limit * (0.99 if has_converged == is_upper else 1.01)

    def optimizer(self, parameters):
        import torch

        def setting(ending, default):
            return next((value for key, value in self.settings.items() if key.endswith(ending)), default)

        options = {"lr": self.settings["opt_base_learning_rate"], "eps": setting("epsilon", 1e-8)}
        options["weight_decay"] = setting("weight_decay", 0)
        name = self.settings.get("opt_name", "adamw").lower()
        if name != "adagrad":
            options["betas"] = setting("beta_1", 0.9), setting("beta_2", 0.999)
        return {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "adagrad": torch.optim.Adagrad}[name](
            parameters, **options
        )

    def assert_accepted(self):
        log = Path(self.options["log_file"])
        assert (
            official.log_verdict(log, self.ruleset) == "pass" and mlptools.check_log(log, self.ruleset).findings == []
        )
        field = "epoch_num" if self.rules["unit"] == "epochs" else "samples_count"
        points = [each.meta(field) for each in mlptools.read_log(log) if each.key == "eval_accuracy"]
        assert (
            points == pytest.approx(self.rules["evaluations"][: len(points)])
            and mlptools.read_run(log).status == "success"
        )
        for number in range(1, self.rules["runs"]):
            shutil.copy(log, log.with_name(f"result_{number}.txt"))
        assert official.rcp(log.parent, self.ruleset) == (True, 1.0)

    def _choice(self, key, allowed):
        usual = {"micro_batch_size": self.batch_size, "gradient_accumulation_steps": 1, "max_steps": 100_000}
        usual["train_samples"] = 40 * self.batch_size
        usual["eval_samples"] = 30_000  # flux1 has a least number
        listed = re.match(r'"(\w+)"', allowed)
        of_reference = self.rules["references"][0]["hyperparameters"]
        return (of_reference | usual).get(key, listed[1] if listed else 1)
