"""The callback for Lightning, with the real Trainer of both packages."""

import json
import os
import signal
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

from mlptools.errors import DoomedRunError, MlptoolsError
from tests.helpers import (
    EXAMPLES,
    OFFLINE,
    ROOT,
    TESTS,
    TORCHRUN,
    keys,
    metadata,
    python_path,
    run,
    succeeded,
    values,
)
from tests.integrations.with_torch.callback_helpers import EVALUATION, assert_accepted, time_of, timeline
from tests.integrations.with_torch.under_lightning import QUIET, loader, new_callback, new_module
from tests.warm import WARM_MLPTOOLS, warm, warm_python, warm_torchrun

PROGRAMS = TESTS / "integrations/programs"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture
def lightning():
    return pytest.importorskip("lightning.pytorch", reason="needs Lightning")


def fit(package, callback, module=None, ckpt_path=None, **options):
    trainer = package.Trainer(callbacks=callback, **(QUIET | {"max_epochs": 2} | options))
    trainer.fit(module or new_module(package), loader(), loader(8), ckpt_path=ckpt_path)
    return trainer


@pytest.mark.parametrize("name", ["lightning.pytorch", "pytorch_lightning"])
def test_it_logs_what_is_in_use_and_stops_at_the_target(name, messages):
    package = pytest.importorskip(name, reason="needs Lightning")
    declared = {
        "opt_learning_rate_decay_steps": 9,
        "opt_learning_rate_warmup_steps": 1,
        "global_batch_size": 32,
        "opt_base_learning_rate": 0.1,
        "opt_adamw_beta_1": 0.9,
    }
    callback = new_callback(hyperparameters=declared, check="off")
    trainer = fit(
        package, callback, new_module(package, [5.0, 3.0]), max_epochs=9, accumulate_grad_batches=2, gradient_clip_val=2
    )

    assert trainer.current_epoch == 2 and timeline() == ["run_start", *EVALUATION * 2, "run_stop"]
    assert values("eval_accuracy") == [5.0, 3.0] and metadata("eval_accuracy", "samples_count") == [10, 20]
    assert metadata("run_stop", "status") == ["success"]
    expected = {
        "global_batch_size": 8,
        "micro_batch_size": 4,
        "gradient_accumulation_steps": 2,
        "opt_gradient_clip_norm": 2,
        "opt_name": "adamw",
    }
    expected |= {
        "opt_base_learning_rate": 0.5,
        "opt_adamw_beta_1": 0.9,
        "train_samples": 10,
        "eval_samples": 8,
        "seed": callback.seed,
    }
    assert {key: values(key) for key in expected} == {key: [value] for key, value in expected.items()}
    assert keys().index("opt_learning_rate_warmup_steps") < keys().index("opt_learning_rate_decay_steps")
    assert sorted(messages) == [
        "global_batch_size is declared as 32, but the trainer uses 8; 8 is logged",
        "opt_base_learning_rate is declared as 0.1, but the trainer uses 0.5; 0.5 is logged",
        "the trainer will evaluate at 12, 24, 36 samples, but the rules' schedule is at 12288 samples, then every 12288; give the callback follow_schedule=True",
    ]


def test_weights_follow_the_seed_which_is_new_for_each_run(lightning):
    first, weight = new_callback(), torch.rand(1)
    second, other_weight = new_callback(), torch.rand(1)
    assert first.seed != second.seed and weight != other_weight
    assert new_callback(seed=first.seed).seed == first.seed and torch.rand(1) == weight


def test_seeding_again_is_undone_and_named(lightning, messages):
    callback = new_callback(check="off")
    lightning.seed_everything(42)
    fit(lightning, callback)
    assert values("seed") == [callback.seed] == [torch.initial_seed()]
    assert "seed_everything(42) came after the callback" in messages[0]


def test_a_stream_from_a_hook_is_touched_on_the_clock_and_measured(lightning):
    touched = []

    class Batches(IterableDataset):
        def __iter__(self):
            return iter(torch.ones(7, 1).split(3))

    def train_dataloader(self):
        touched.append(keys())
        return DataLoader(Batches(), batch_size=None)

    trainer = lightning.Trainer(callbacks=[new_callback(check="off")], max_epochs=1, **QUIET)
    trainer.fit(new_module(lightning, train_dataloader=train_dataloader, val_dataloader=lambda self: loader()))
    assert [seen[-1] for seen in touched] == ["run_start"]
    assert values("global_batch_size") == [3] and metadata("run_stop", "samples_count") == [7]
    assert metadata("run_stop", "status") == ["aborted"]


def test_a_late_loaders_settings_are_checked_without_reading_the_rules_on_the_clock(lightning):
    done = succeeded(warm(PROGRAMS / "reads_on_the_clock.py", imported="lightning", env=python_path(ROOT)))
    assert keys().index("run_start") < keys().index("global_batch_size") and "opt_adamw_epsilon" in done.stderr
    assert "read on the clock" not in done.stdout


def test_clipping_by_the_module_is_taken_as_declared(lightning):
    module = new_module(lightning, on_before_optimizer_step=lambda self, optimizer: None)
    fit(lightning, new_callback(hyperparameters={"opt_gradient_clip_norm": 1.0}, check="off"), module)
    assert values("opt_gradient_clip_norm") == [1.0]
    fit(lightning, new_callback(hyperparameters={"opt_gradient_clip_norm": 1.0}, check="off"))
    assert values("opt_gradient_clip_norm") == [0.0]


def test_the_strict_check_stops_a_doomed_run_before_the_clock(lightning):
    with pytest.raises(DoomedRunError, match="opt_adamw_epsilon"):
        fit(lightning, new_callback(check="strict"))
    assert "run_start" not in keys()


def test_a_wrong_metric_is_named_and_aborts_the_run(lightning):
    with pytest.raises(MlptoolsError, match="gave no 'loss', but val_loss"):
        fit(lightning, new_callback(metric="loss", check="off"))
    assert metadata("run_stop", "status") == ["aborted"]


def test_sigterm_is_logged_as_a_preemption(lightning):
    module = new_module(lightning, on_train_batch_end=lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit):
        fit(lightning, new_callback(check="off"), module)
    signal.signal(signal.SIGTERM, before)
    assert metadata("run_stop", "status") == ["aborted"] and metadata("run_stop", "interrupted_by") == [
        "SIGTERMException"
    ]


def test_a_resumed_run_says_so_and_counts_on(lightning, messages):
    fit(lightning, new_callback(check="off")).save_checkpoint("saved.ckpt")
    fit(lightning, new_callback(check="off"), ckpt_path="saved.ckpt", max_epochs=3)
    assert values("resumed_from_checkpoint") == [6] and metadata("eval_accuracy", "samples_count") == [30]
    assert any("its clock misses the earlier part" in message for message in messages)


def test_later_use_of_the_trainer_leaves_the_log_alone(lightning):
    module = new_module(lightning, [3.0])
    trainer = fit(lightning, new_callback(check="off"), module)
    logged = keys()
    trainer.validate(module, loader(), verbose=False)
    trainer.fit(module, loader(), loader())
    assert keys() == logged


@pytest.mark.usefixtures("unflushed_cache_is_ignored")
def test_the_example_is_accepted_under_lightnings_launcher(lightning):
    example = EXAMPLES / "lightning_callback.py"
    done = succeeded(
        warm(
            PROGRAMS / "lightning_example.py", example, imported="lightning", env=OFFLINE | {"MLPTOOLS_CHECK": "strict"}
        )
    )
    assert_accepted()
    assert list(map(int, Path("seeds").read_text().split())) == values("seed") * 2
    assert values("global_batch_size") == [128] and metadata("eval_accuracy", "samples_count")[0] == 12288
    assert "mlptools: warning" not in done.stderr


@pytest.mark.matrix
def test_the_example_is_accepted_under_mlptools_launch(lightning):
    command = *warm_python("lightning"), EXAMPLES / "lightning_callback.py"
    succeeded(
        run(*WARM_MLPTOOLS, "launch", "--nproc", "2", "--runs", "1", "--out", "results", "--", *command, env=OFFLINE)
    )
    assert_accepted("results/result_0.txt")
    assert values("global_batch_size", "results/result_0.txt") == [128]


def test_ranks_under_torchrun_share_a_seed_a_count_and_a_metric():
    pytest.importorskip("pytorch_lightning", reason="needs Lightning")
    done = succeeded(run(*TORCHRUN, PROGRAMS / "lightning_seed_and_metric.py", env=OFFLINE | python_path(ROOT)))
    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in range(2))
    assert [first["seed"]] == [second["seed"]] == values("seed") and first["weight"] == second["weight"]
    assert first["noise"] != second["noise"] and sorted(first["samples"][:10] + second["samples"][:10]) == list(
        range(20)
    )
    assert time_of("run_start") <= min(first["touched"] + second["touched"])
    assert values("eval_accuracy") == [4.0, 3.0] and metadata("eval_accuracy", "samples_count") == [20, 40]
    assert done.stderr.count("val_loss differs between the ranks") == 1


def test_the_tasks_of_a_slurm_step_share_a_seed_that_the_next_step_does_not(lightning, monkeypatch):
    def seed(task, step):
        monkeypatch.setattr("mlptools.distributed.seed_choice._early_seeds", iter([0]))
        os.environ.update(SLURM_JOB_ID="7", SLURM_STEP_ID=step, SLURM_PROCID=task, SLURM_STEP_NUM_TASKS="2")
        return new_callback().seed

    assert seed("0", "0") == seed("1", "0") != seed("0", "1")


def test_a_resumed_run_takes_its_checkpoints_seed(lightning):
    fit(lightning, first := new_callback(check="off"), max_epochs=1).save_checkpoint("one.ckpt")
    second = new_callback(check="off")
    sampler = DistributedSampler(range(10), num_replicas=1, rank=0, seed=second.seed)
    trainer = lightning.Trainer(callbacks=second, max_epochs=2, **QUIET)
    trainer.fit(new_module(lightning), DataLoader(torch.ones(10, 1), 4, sampler=sampler), ckpt_path="one.ckpt")
    assert values("seed") == [first.seed] == [second.seed] == [sampler.seed] == [int(os.environ["PL_GLOBAL_SEED"])]


@pytest.mark.parametrize("is_from_hook", [False, True])
def test_it_watches_the_sampler_as_early_as_it_can(lightning, is_from_hook):
    shuffled = DataLoader(torch.ones(20, 1), 4, shuffle=True, generator=torch.Generator().manual_seed(0))
    module = new_module(lightning, train_dataloader=lambda self: shuffled)
    callback = new_callback(check="strict")
    with mock.patch("mlptools.logger.early_check.enforce"), pytest.raises(DoomedRunError, match="with seed 0"):
        lightning.Trainer(callbacks=callback, **QUIET).fit(module, None if is_from_hook else shuffled)
    assert ("run_start" in keys()) == is_from_hook


def test_own_streams_lose_no_sample_and_draw_no_warning(lightning):
    done = succeeded(run(*warm_torchrun("lightning"), PROGRAMS / "own_streams.py", "lightning", env=OFFLINE))
    assert done.stdout.count("each sample once") == 3 and "warning: the s" not in done.stderr
    assert "the ranks' samplers" not in done.stderr and "weights that" not in done.stderr


@pytest.mark.parametrize("per_rank", [False, True])
def test_a_resumed_run_does_not_repeat_the_first_epoch(lightning, per_rank):
    def train(epochs, ckpt_path=None, **options):
        seen = []

        def training_step(self, batch, batch_idx):
            seen.append((batch.flatten().tolist(), torch.rand(()).item()))
            return self.layer(batch).sum()

        callback = new_callback(check="off", per_rank=per_rank, **options)
        trainer = lightning.Trainer(callbacks=callback, max_epochs=epochs, **QUIET)
        shuffled = DataLoader(torch.arange(20.0)[:, None], 20, shuffle=True)
        trainer.fit(new_module(lightning, training_step=training_step), shuffled, ckpt_path=ckpt_path)
        trainer.save_checkpoint(f"{epochs}.ckpt")
        return seen

    whole, (first,), (second,) = train(2, seed=5), train(1, seed=5), train(2, "1.ckpt")
    assert first[0] != second[0] and first[1] != second[1]
    assert per_rank or [first, second] == whole


def test_a_resumed_run_does_not_skip_the_evaluation_that_its_checkpoint_was_due(lightning):
    def fit_to(steps, *callbacks, ckpt_path=None):
        callbacks = [new_callback(check="off", follow_schedule=True), *callbacks]
        trainer = lightning.Trainer(callbacks=callbacks, max_steps=steps, **QUIET | {"enable_checkpointing": True})
        batches = DataLoader(torch.ones(6144 * 9, 1), 6144)
        trainer.fit(new_module(lightning), batches, loader(), ckpt_path=ckpt_path)
        return metadata("eval_accuracy", "samples_count")

    assert fit_to(2, lightning.callbacks.ModelCheckpoint(".", "ahead", every_n_train_steps=2)) == [12288]
    first, second = fit_to(4, ckpt_path="ahead.ckpt")
    assert first in (12288, 12288 + 6144) and second == 24576  # Lightning 2.6 goes on with a step
