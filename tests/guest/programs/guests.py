"""Each function is one rank's use of mlptools, and returns what that has done to the process."""

import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from mlperf_logging import mllog

from tests.guest.programs.onlooker import CountingStore, changes, count_collectives, packages_loaded, snapshot

EVALUATIONS = 3


def seen_during(use, prepare=lambda: None):
    """Call `use(look, collectives)` in a group of the script's own. `look()` notes how the process has changed."""
    assert not any(name.startswith("mlptools") for name in sys.modules)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    rank, store = int(os.environ["RANK"]), CountingStore(dist.FileStore("store", 2))
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
    mllog.config(filename=f"own-{rank}.log")
    collectives, looks = count_collectives(), []
    prepare()
    before = snapshot()
    on_the_clock = use(lambda: looks.append(changes(before, snapshot())), collectives)
    dist.barrier()
    answer = {"changes": looks, "store": +store.requests, "collectives": on_the_clock, "packages": packages_loaded()}
    dist.destroy_process_group()
    return answer


def single_records():
    def use(look, collectives):
        import mlptools

        mlptools.ssd_print("run_start")
        mlptools.ssd_print("note", sync=False)
        mlptools.barrier()
        mlptools.broadcast_seeds(1)
        look()
        return list(collectives)

    return seen_during(use)


def single_records_from(folder):
    sys.path.insert(0, folder)
    return single_records()


def attached():
    def use(look, collectives):
        import mlptools

        mlptools.attach(check="off")
        mllog.get_mllogger().event("run_start")
        look()
        return list(collectives)

    return seen_during(use)


def a_run():
    def use(look, collectives):
        import mlptools

        with mlptools.Run("llama31_8b") as run:
            run.start()
            collectives.clear()
            for _ in range(EVALUATIONS):
                with run.block():
                    run.advance(1)
                with run.evaluation():
                    run.accuracy(9.0)
            look()
            run.stop()
        look()
        return list(collectives)

    return seen_during(use)


def under(framework):
    """The framework trains once before the first look, so that what it does itself is not put down to the callback."""
    train = {"lightning": _train_under_lightning, "transformers": _train_under_transformers}[framework]

    def use(look, collectives):
        from importlib import import_module

        callback = import_module(f"mlptools.integrations.{framework}").MLPerfCallback("llama31_8b", "eval_loss")
        train([callback], at_first_step=collectives.clear)
        look()
        return list(collectives)

    return seen_during(use, lambda: train([], lambda: None))


def its_own_group():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    before = snapshot()
    import mlptools

    mlptools.setup_dist(device="cpu")
    mlptools.barrier()
    looks = [changes(before, snapshot())]
    connections = _connections()
    mlptools.barrier()
    time.sleep(2.5 * (mlptools.get_rank() == 0))  # a good part of the time after which a wait is long
    opened = _connections() - connections
    mlptools.barrier()
    mlptools.cleanup_dist()
    return {"changes": [*looks, changes(before, snapshot())], "opened": opened, "packages": packages_loaded()}


def _connections():
    return len(os.listdir("/proc/self/fd"))


def _train_under_lightning(callbacks, at_first_step):
    import lightning
    import pytorch_lightning  # noqa: F401  # which the callback imports too, if it is installed

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch, batch_idx):
            return self.layer(batch).sum()

        def validation_step(self, batch, batch_idx):
            self.log("eval_loss", 9.0)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

        def on_train_epoch_start(self):
            at_first_step()

    loader = torch.utils.data.DataLoader(torch.ones(2 * EVALUATIONS, 1))
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    options = {"accelerator": "cpu", "devices": 2, "max_epochs": 1, "val_check_interval": 1} | quiet
    lightning.Trainer(callbacks=callbacks, **options).fit(Module(), loader, loader)


def _train_under_transformers(callbacks, at_first_step):
    import transformers

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def forward(self, points, labels):
            return {"loss": self.layer(points).sum() * 0 + 9}

    class FirstStep(transformers.TrainerCallback):
        def on_epoch_begin(self, *_, **__):
            at_first_step()

    strategy = "eval_strategy" if hasattr(transformers.TrainingArguments, "eval_strategy") else "evaluation_strategy"
    options = {strategy: "steps", "eval_steps": 1, "num_train_epochs": 1, "per_device_train_batch_size": 1}
    options |= {"use_cpu": True, "report_to": [], "save_strategy": "no", "disable_tqdm": True, "ddp_backend": "gloo"}
    data = [{"points": torch.ones(1), "labels": torch.ones(1)}] * 2 * EVALUATIONS
    arguments = transformers.TrainingArguments("out", **options)
    transformers.Trainer(Model(), arguments, None, data, data, callbacks=[*callbacks, FirstStep()]).train()


if __name__ == "__main__":  # under torchrun, with a framework's name
    Path(f"seen-{os.environ['RANK']}.json").write_text(json.dumps(under(sys.argv[1])))
