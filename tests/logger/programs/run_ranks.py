"""Each function is one rank's part in a test of a Run on several."""

import torch

from mlptools import Run, get_rank, setup_dist, ssd_print


def log_an_optimizer_and_evaluate():
    setup_dist()
    with Run("llama31_8b", hyperparameters={"opt_adamw_beta_1": 0.9, "opt_adamw_beta_2": 0.95}) as run:
        run.log_optimizer(torch.optim.AdamW(torch.nn.Linear(1, 1).parameters()))
        run.start()
        run.advance(1)
        reached = [run.accuracy(torch.tensor(loss)) for loss in ((3.4, 3.2), (3.2, 3.4))[get_rank()]]
        if get_rank() == 0:
            run.accuracy(1.0)  # alone, it waits for nobody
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
