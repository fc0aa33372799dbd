"""Each function is one rank's part in a test of a Run on several."""

import sys
import types
from unittest import mock

import torch
import torch.distributed as dist

from mlptools import Run, get_rank, setup_dist, ssd_print
from tests.programs import llama


def log_an_optimizer_and_evaluate():
    setup_dist()
    with Run("llama31_8b", hyperparameters={"opt_adamw_beta_1": 0.9, "opt_adamw_beta_2": 0.95}) as run:
        run.log_optimizer(torch.optim.AdamW(torch.nn.Linear(1, 1).parameters()))
        run.start()
        run.advance(1)
        reached = [run.accuracy(torch.tensor(loss)) for loss in (3.4, 3.2)]
        run.stop()
    return reached


def resume_an_absent_log():
    setup_dist()
    Run.resume("absent")


def ask_for_the_schedule_on_rank_1():
    setup_dist()
    with Run("llama31_8b", check="off") as run:
        ssd_print("global_batch_size", 32)
        run.start()
        if get_rank() == 1:  # alone, as it needs no other rank
            assert [step for step in range(1, 800) if run.advance(32) or run.should_evaluate()] == [384, 768]
        run.stop(False)


def evaluate(benchmark, given, check="off"):
    """Give each evaluation this rank's value, and return the answers."""
    setup_dist()
    with llama.new_run(check=check) if benchmark == "llama31_8b" else Run(benchmark, check=check) as run:
        run.start()
        with (
            mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as collective,
            mock.patch.object(dist.distributed_c10d, "_get_default_store") as store,
        ):
            reached = [run.accuracy(each[get_rank()], samples_count=8) for each in given]
        assert [call.args[0].shape for call in collective.call_args_list] == [(408,)] * len(given) and not store.called
        run.stop()
    return reached


def stop_while_rank_1_fails():
    setup_dist()
    with llama.new_run() as run:
        run.start()
        try:
            llama.train(run)
            assert get_rank() == 0
        finally:
            run.stop()


def agree_on_a_callbacks_metric_in_megatrons_pipeline():
    from mlptools.integrations.callbacks_run import CallbacksRun

    setup_dist()
    sys.modules["megatron.core.parallel_state"] = types.SimpleNamespace(
        model_parallel_is_initialized=lambda: True,
        get_pipeline_model_parallel_rank=get_rank,
        get_pipeline_model_parallel_world_size=lambda: 2,
    )
    run = CallbacksRun("llama31_8b")
    run.advance(1)
    metrics = [{"val_loss": 5.0 * get_rank()}, {} if get_rank() else {"val_loss": 4.0}]
    return [run.agreed_metric("val_loss", each).value for each in metrics]


def watch_a_late_loader_with_a_typed_seed_on_rank_1():
    from mlptools.integrations.callbacks_run import CallbacksRun

    setup_dist()
    with CallbacksRun("llama31_8b", check="strict") as run:
        run.start()
        sampler = torch.utils.data.DistributedSampler(range(100), seed=42 if get_rank() else run.seed)
        run.watch_trainer(None, torch.utils.data.DataLoader(range(100), sampler=sampler), with_hooks=False)
