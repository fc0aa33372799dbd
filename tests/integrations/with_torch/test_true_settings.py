"""The callbacks replace a declared value only with one that they have read from what really uses it."""

import os
import sys
import types

import pytest
import torch
from torch.utils.data import DataLoader

import mlptools
from mlptools.errors import MlptoolsError
from tests.helpers import OFFLINE, ROOT, TESTS, keys, metadata, python_path, run, succeeded, values
from tests.integrations.with_torch import under_lightning, under_transformers
from tests.integrations.with_torch.under_lightning import QUIET
from tests.warm import warm_torchrun

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

TRUE = {"global_batch_size": 8, "micro_batch_size": 2, "gradient_accumulation_steps": 4}


@pytest.fixture
def lightning():
    return pytest.importorskip("lightning.pytorch", reason="needs Lightning")


@pytest.fixture
def transformers():
    os.environ.update(OFFLINE)
    return pytest.importorskip("transformers", reason="needs Transformers")


class Batches:
    """A batch sampler that does not tell its size."""

    def __init__(self, size):
        self.size = size

    def __len__(self):
        return 400 // self.size

    def __iter__(self):
        return (list(range(start, start + self.size)) for start in range(0, 400, self.size))


class Wrapper(torch.optim.Optimizer):
    """Holds an optimizer under some name, and shows other settings than that has."""

    def __init__(self, inner, name):
        super().__init__(inner.param_groups[0]["params"], {"lr": 0.0})
        setattr(self, name, inner)

    def step(self, closure):
        closure()


def logged(expected):
    return {key: values(key) for key in expected} == {key: [value] for key, value in expected.items()}


def fit(lightning, declared, loader, **hooks):
    callback = under_lightning.new_callback(hyperparameters=declared, check="off")
    trainer = lightning.Trainer(callbacks=[callback], max_steps=10, **QUIET)
    trainer.fit(under_lightning.new_module(lightning, **hooks), loader)


@pytest.mark.parametrize("batching", [{"batch_size": 2}, {"batch_sampler": Batches(2)}])
def test_a_step_that_draws_its_own_micro_batches(lightning, batching, messages):
    def training_step(self, dataloader_iter):
        assert [next(dataloader_iter) for _ in range(4)]
        return self.layer.weight.sum()

    declared = TRUE | {"opt_gradient_clip_norm": 1.0}
    fit(lightning, declared, DataLoader(torch.ones(400, 1), **batching), training_step=training_step)
    assert logged(declared) and metadata("run_stop", "samples_count") == [80]
    assert keys().index("global_batch_size") < keys().index("run_start") and not any(
        "declared" in each for each in messages
    )


@pytest.mark.parametrize("batching", [{"batch_size": 8}, {"batch_sampler": Batches(8)}])
def test_a_step_that_splits_its_batch(lightning, batching):
    fit(lightning, TRUE, DataLoader(torch.ones(400, 1), **batching))
    assert logged(TRUE) and metadata("run_stop", "samples_count") == [80]


def test_a_loader_that_tells_other_sizes_overrules_the_declared_ones(lightning):
    fit(lightning, TRUE, DataLoader(torch.ones(400, 1), 3))
    assert logged(dict.fromkeys(TRUE, 3) | {"gradient_accumulation_steps": 1}) and metadata(
        "run_stop", "samples_count"
    ) == [30]


@pytest.mark.parametrize(("name", "rate", "clipping"), [("mcore_optimizer", 0.5, 2.0), ("hidden", 0.25, 1.0)])
def test_a_wrapped_optimizer_is_read_only_where_it_is_known(lightning, name, rate, clipping):
    def configure_optimizers(self):
        inner = torch.optim.AdamW(self.parameters(), lr=0.5)
        megatrons = types.SimpleNamespace(
            optimizer=inner, param_groups=inner.param_groups, config=types.SimpleNamespace(clip_grad=2)
        )
        return Wrapper(megatrons, name)

    declared = {"opt_name": "adamw", "opt_base_learning_rate": 0.25, "opt_gradient_clip_norm": 1.0}
    fit(lightning, declared, DataLoader(torch.ones(400, 1), 2), configure_optimizers=configure_optimizers)
    assert logged({"opt_name": "adamw", "opt_base_learning_rate": rate, "opt_gradient_clip_norm": clipping})


def test_a_run_takes_nothing_declared_from_an_optimizer_that_it_does_not_know(messages):
    declared = {"opt_name": "adamw", "opt_base_learning_rate": 0.25}
    with mlptools.Run("llama31_8b", hyperparameters=declared) as job:
        job.log_optimizer(Wrapper(torch.optim.AdamW([torch.ones(1)]), "hidden"))
        assert logged(declared) and messages == []


def test_the_parallelism_is_read_from_megatrons_state(lightning, monkeypatch):
    sizes = {"tensor_model": 2, "pipeline_model": 3, "context": 4, "expert_model": 5, "data": 6}
    getters = {f"get_{name}_parallel_world_size": lambda size=size: size for name, size in sizes.items()}
    state = types.SimpleNamespace(model_parallel_is_initialized=lambda: True, **getters)
    monkeypatch.setitem(sys.modules, "megatron.core.parallel_state", state)
    fit(lightning, {"tensor_parallelism": 1}, DataLoader(torch.ones(400, 1), 2))
    assert logged(
        {
            "tensor_parallelism": 2,
            "pipeline_parallelism": 3,
            "context_parallelism": 4,
            "expert_parallelism": 5,
            "global_batch_size": 12,
        }
    )


def test_ranks_follow_the_schedule_together_and_read_their_parallelism_from_a_mesh(lightning):
    program = TESTS / "integrations/programs/lightning_true_settings.py"
    succeeded(run(*warm_torchrun("lightning"), program, env=OFFLINE | python_path(ROOT)))
    assert metadata("eval_accuracy", "samples_count", "unequal.log") == [15360]
    for log in ("declared.log", "mesh.log")[: 1 + hasattr(lightning.strategies, "ModelParallelStrategy")]:
        assert (values("tensor_parallelism", log), values("global_batch_size", log)) == ([2], [4])
        assert metadata("run_stop", "samples_count", log) == [12]


@pytest.mark.parametrize(("options", "rank"), [({}, 4), ({"rank_pattern": {"layer": 2}}, 16)])
def test_lora_is_read_from_peft_unless_its_layers_differ(transformers, options, rank, messages):
    peft = pytest.importorskip("peft", reason="needs PEFT")
    callback = under_transformers.new_callback(hyperparameters={"lora_rank": 16, "lora_alpha": 32, "lora_dropout": 0.1})
    model = peft.get_peft_model(
        under_transformers.Model(),
        peft.LoraConfig(r=4, lora_alpha=8, lora_dropout=0.05, target_modules=["layer"], **options),
    )
    under_transformers.new_trainer(callback, model, eval_strategy="no", remove_unused_columns=False).train()
    assert logged({"lora_rank": rank, "lora_alpha": 8, "lora_dropout": 0.05})
    assert "lora_alpha is declared as 32, but the trainer uses 8; 8 is logged" in messages


def test_a_trainers_own_loader_leaves_the_declared_sizes(transformers):
    trainer = under_transformers.new_trainer(
        under_transformers.new_callback(hyperparameters=TRUE), max_steps=5, eval_strategy="no"
    )
    trainer.get_train_dataloader = lambda: DataLoader(under_transformers.samples(400), batch_sampler=Batches(8))
    trainer.train()
    assert logged(TRUE) and metadata("run_stop", "samples_count") == [len(trainer.model.seen)] == [40]


@pytest.mark.parametrize(("delay", "every", "is_wrong"), [(192, 48, False), (0, 48, True), (192, 96, True)])
def test_the_trainers_schedule_is_held_against_the_rules(transformers, delay, every, is_wrong, messages):
    options = {"eval_strategy": "steps", "eval_delay": delay, "eval_steps": every, "per_device_train_batch_size": 8}
    under_transformers.new_trainer(
        under_transformers.new_callback(), train_dataset=under_transformers.samples(64), **options
    ).train()
    assert any("the rules' schedule is at 1536 samples, then every 384" in each for each in messages) == is_wrong


@pytest.mark.parametrize(("epochs", "is_wrong"), [(None, False), (1, True)])
def test_lightnings_schedule_is_held_against_the_rules(lightning, epochs, is_wrong, messages):
    callback = under_lightning.new_callback(check="off")
    trainer = lightning.Trainer(
        callbacks=[callback], max_steps=1, val_check_interval=3, check_val_every_n_epoch=epochs, **QUIET
    )
    trainer.fit(
        under_lightning.new_module(lightning), DataLoader(torch.ones(10 * 4096, 1), 4096), under_lightning.loader()
    )
    assert (
        any("out of step at 53248" in each for each in messages)
        == is_wrong
        == any("schedule" in each for each in messages)
    )


def test_under_manual_optimisation_the_loaders_batches_are_counted(lightning, messages):
    def training_step(self, batch, batch_idx):
        self.optimizers().step()

    declared = {"global_batch_size": 32, "gradient_accumulation_steps": 1}
    hooks = {"training_step": training_step, "automatic_optimization": False}
    fit(lightning, declared, DataLoader(torch.ones(400, 1), 8), **hooks)
    assert logged(declared) and metadata("run_stop", "samples_count") == [80]
    assert "global_batch_size is declared as 32, and is logged, but the loader's batches" in messages[0]


@pytest.mark.parametrize("framework", ["lightning", "transformers"])
def test_a_benchmark_that_evaluates_by_epoch_does_so_when_the_last_batch_is_dropped(framework, request):
    package, options = request.getfixturevalue(framework), {"check": "off", "follow_schedule": True}
    if framework == "lightning":
        trainer = package.Trainer(
            callbacks=[under_lightning.new_callback("retinanet", **options)], max_epochs=5, **QUIET
        )
        trainer.fit(
            under_lightning.new_module(package),
            DataLoader(torch.ones(11, 1), 4, drop_last=True),
            under_lightning.loader(),
        )
    else:
        callback, rows = under_transformers.new_callback("retinanet", **options), under_transformers.samples(11)
        under_transformers.new_trainer(
            callback, train_dataset=rows, eval_dataset=rows, dataloader_drop_last=True, num_train_epochs=5
        ).train()
    assert metadata("eval_accuracy", "samples_count") == [8, 16, 24, 32, 40]
    assert metadata("eval_accuracy", "epoch_num") == [1, 2, 3, 4, 5]


def test_training_that_is_evaluated_afterwards_is_suspended(transformers, messages):
    under_transformers.new_trainer(under_transformers.new_callback("qwen35_397b_grpo"), eval_strategy="no").train()
    assert keys()[-2:] == ["block_stop", "suspended"] and messages == []


@pytest.mark.parametrize(("package", "version"), [("transformers", "4.37.2"), ("accelerate", "0.26.1")])
def test_an_older_transformers_is_refused_at_once(transformers, monkeypatch, package, version):
    under_transformers.new_callback()
    monkeypatch.setattr(sys.modules[package], "__version__", version)
    with pytest.raises(MlptoolsError, match=f"needs {package} .* or later, but {version} is installed"):
        under_transformers.new_callback()


def test_an_older_lightning_is_refused_at_once(lightning, monkeypatch):
    under_lightning.new_callback()
    monkeypatch.setattr(sys.modules["lightning"], "__version__", "1.9.5")
    with pytest.raises(MlptoolsError, match=r"needs lightning 2\.0 or later"):
        under_lightning.new_callback()
