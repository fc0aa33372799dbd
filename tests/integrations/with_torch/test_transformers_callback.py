"""The callback for Hugging Face's Trainer, with the real one."""

import os
from pathlib import Path

import pytest
import torch

from mlptools.errors import MlptoolsError
from tests.helpers import (
    EXAMPLES,
    OFFLINE,
    TESTS,
    TORCHRUN,
    keys,
    metadata,
    run,
    succeeded,
    values,
)
from tests.integrations.with_torch.callback_helpers import EVALUATION, assert_accepted, timeline
from tests.integrations.with_torch.under_transformers import IS_NEW, Model, new_callback, new_trainer, samples
from tests.warm import warm, warm_cli, warm_python, warm_torchrun

PROGRAM = TESTS / "integrations/programs/transformers_example.py"
EXAMPLE = EXAMPLES / "transformers_callback.py"


@pytest.fixture(autouse=True)
def transformers(own_folder_and_environment):
    os.environ.update(OFFLINE, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1")  # or 4.38 cannot open its own checkpoints
    return pytest.importorskip("transformers", reason="needs Transformers")


def test_it_logs_what_is_in_use_and_stops_at_the_target(messages):
    callback = new_callback(hyperparameters={"global_batch_size": 4, "opt_gradient_clip_norm": 0.3, "lora_rank": 16})
    options = {"gradient_accumulation_steps": 2, "max_grad_norm": 0.3, "weight_decay": 0.01, "learning_rate": 0.25}
    trainer = new_trainer(callback, Model(0.5), num_train_epochs=9, warmup_steps=2, **options)
    trainer.train()
    trainer.evaluate()

    assert len(trainer.model.seen) == 20 and timeline() == ["run_start", *EVALUATION * 2, "run_stop"]
    first, steps = (10, 18) if IS_NEW else (8, 9)  # 4.38 takes an epoch's odd batch into the next epoch's first step
    assert values("eval_accuracy") == [2.0, 0.5] and metadata("eval_accuracy", "samples_count") == [first, 20]
    assert metadata("run_stop", "status") == ["success"]
    expected = {
        "global_batch_size": 8,
        "micro_batch_size": 4,
        "gradient_accumulation_steps": 2,
        "opt_gradient_clip_norm": 0.3,
        "lora_rank": 16,
    }
    expected |= {
        "opt_base_learning_rate": 0.25,
        "opt_adamw_weight_decay": 0.01,
        "opt_learning_rate_training_steps": steps,
        "train_samples": 10,
    }
    assert {key: values(key) for key in expected} == {key: [value] for key, value in expected.items()}
    assert messages[0] == "global_batch_size is declared as 4, but the trainer uses 8; 8 is logged"
    assert (
        len(messages) == 2 and "will evaluate at 10, 20, 30 samples, but the rules' schedule is at 1536" in messages[1]
    )


def test_the_schedule_is_read_from_the_scheduler():
    schedule = {"lr_scheduler_type": "cosine", "warmup_steps": 2}
    if IS_NEW:
        schedule |= {"lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": {"min_lr_rate": 0.1}}
    new_trainer(new_callback("llama31_8b"), max_steps=5, learning_rate=0.5, eval_strategy="no", **schedule).train()
    expected = {
        "opt_learning_rate_warmup_steps": 2,
        "opt_learning_rate_decay_steps": 3,
        "max_steps": 5,
        "opt_end_learning_rate": 0.05 if IS_NEW else 0,
    }
    assert {key: values(key) for key in expected} == {key: [value] for key, value in expected.items()}
    assert values("opt_learning_rate_decay_schedule") == ["cosine with linear warmup"]
    assert metadata("run_stop", "status") == ["aborted"] and metadata("run_stop", "samples_count") == [18]


@pytest.mark.parametrize("is_added_later", [False, True])
def test_a_forgotten_seed_gives_the_run_that_the_logged_seed_gives(is_added_later):
    def train(callback, **options):
        trainer = new_trainer(None if is_added_later else callback, **options)
        if is_added_later:
            trainer.add_callback(callback)
        trainer.train()
        assert values("seed") == [callback.seed] == [trainer.args.seed]
        return trainer.model.seen, trainer.model.layer.weight.item()

    first = train(callback := new_callback())
    assert train(new_callback(seed=callback.seed), seed=callback.seed) == first
    assert train(new_callback())[0] != first[0]


def test_other_seeds_in_the_arguments_are_named(messages):
    new_trainer(new_callback(seed=5), seed=7, data_seed=8).train()
    assert (
        values("seed") == [5] and "has seed 7, but the callback has 5" in messages[0] and "data_seed=8" in messages[1]
    )


def test_a_stream_is_touched_on_the_clock_and_counted():
    touched = []

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            touched.append(keys())
            yield from samples(64)

    options = {"max_steps": 4, "eval_strategy": "steps", "eval_steps": 2} | ({"eval_on_start": True} if IS_NEW else {})
    new_trainer(new_callback(), train_dataset=Stream(), gradient_accumulation_steps=2, **options).train()
    assert "run_start" in touched[0] and metadata("eval_accuracy", "samples_count") == [0] * IS_NEW + [16, 32]


def test_of_several_evaluation_sets_the_named_one_is_logged():
    sets = {"a": samples(4), "b": samples(4), "c": samples(4)}
    new_trainer(new_callback(metric="eval_b_loss"), eval_dataset=sets).train()
    assert timeline() == ["run_start", *EVALUATION * 2, "run_stop"]
    with pytest.raises(MlptoolsError, match=r"gave no 'eval_loss', but .*eval_a_loss"):
        new_trainer(new_callback(), eval_dataset=sets).train()
    assert metadata("run_stop", "status") == ["aborted"]


def test_a_resumed_run_says_so_and_counts_on(messages):
    new_trainer(new_callback(), save_strategy="steps", save_steps=4).train()
    new_trainer(new_callback()).train(resume_from_checkpoint="out/checkpoint-4")
    assert values("resumed_from_checkpoint") == [4] and metadata("block_start", "samples_count") == [14]
    assert metadata("eval_accuracy", "samples_count") == [20]
    assert any("its clock misses the earlier part" in message for message in messages)


def test_another_try_after_a_caught_exception_is_a_new_run():
    trainer = new_trainer(new_callback(), Model(0.5))
    trainer.model.seen = None
    with pytest.raises(TypeError):
        trainer.train()
    trainer.model.seen = []
    trainer.train()
    assert timeline() == ["run_start", *EVALUATION * 2, "run_stop"] and metadata("run_stop", "status") == ["success"]


def test_an_exception_is_logged():
    assert warm(PROGRAM, "fail_by_an_exception", EXAMPLE, imported="transformers").returncode == 1
    assert metadata("run_stop", "status") == ["aborted"] and metadata("run_stop", "interrupted_by") == [
        "ZeroDivisionError"
    ]


@pytest.mark.usefixtures("unflushed_cache_is_ignored")
def test_the_example_is_accepted_under_torchrun():
    done = succeeded(
        run(*TORCHRUN, PROGRAM, "note_the_seed_and_count_the_samples", EXAMPLE, env={"MLPTOOLS_CHECK": "strict"})
    )
    assert_accepted()
    assert list(map(int, Path("seeds").read_text().split())) == values("seed") * 2
    assert values("global_batch_size") == [32]
    assert metadata("run_stop", "samples_count") == [sum(map(int, Path("samples").read_text().split()))]
    assert "different seeds" not in done.stderr


@pytest.mark.matrix
def test_the_example_is_accepted_under_mlptools_launch():
    command = *warm_python("transformers"), EXAMPLE
    succeeded(warm_cli("launch", "--nproc", "2", "--runs", "1", "--out", "results", "--", *command))
    assert_accepted("results/result_0.txt")
    assert values("global_batch_size", "results/result_0.txt") == [32]


@pytest.mark.parametrize("restores_callbacks", [False, True])
def test_a_resumed_run_takes_its_checkpoints_seed_and_goes_on_with_the_epoch(restores_callbacks, messages):
    whole = new_trainer(first := new_callback(), train_dataset=samples(40), save_strategy="steps", save_steps=4)
    whole.train()
    options = {"restore_callback_states_from_checkpoint": restores_callbacks} if IS_NEW else {}
    rest = new_trainer(
        second := new_callback(seed=None if IS_NEW else first.seed), train_dataset=samples(40), **options
    )
    rest.train(resume_from_checkpoint="out/checkpoint-4")
    assert rest.model.seen == whole.model.seen[16:] and values("seed") == [first.seed] == [second.seed]
    assert [each.partition(";")[0] for each in messages if "seed" in each] == [
        f"the run takes its checkpoint's seed, {first.seed}"
        if IS_NEW
        else f"the checkpoint holds no seed, so the data is shuffled with {first.seed}"
    ]


def test_a_checkpoint_without_a_seed_is_named(messages):
    new_trainer(None, save_strategy="steps", save_steps=4).train()
    new_trainer(new_callback(seed=5)).train(resume_from_checkpoint="out/checkpoint-4")
    assert values("seed") == [5] and "the checkpoint holds no seed" in messages[0]


def test_a_run_that_ends_before_training_has_logged_its_seed():
    new_trainer(callback := new_callback())
    callback.run.close(KeyboardInterrupt())
    assert keys()[-2:] == ["seed", "run_stop"] and values("seed") == [callback.seed]


def test_it_watches_the_sampler_unless_told_not_to(messages):
    for watch in (False, True):
        new_trainer(new_callback(watch=watch), train_dataset=samples(40), data_seed=42).train()
        assert any("it shuffles with seed 42" in message for message in messages) == (
            watch and IS_NEW
        )  # 4.38 ignores data_seed


def test_own_streams_lose_no_sample_and_draw_no_warning():
    done = succeeded(run(*warm_torchrun("transformers"), PROGRAM.with_name("own_streams.py"), "transformers"))
    assert done.stdout.count("each sample once") == 3 and "warning: the s" not in done.stderr
    assert "the ranks' samplers" not in done.stderr and "weights that" not in done.stderr
