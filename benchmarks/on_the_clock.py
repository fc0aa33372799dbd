"""mlptools' own time on the clock, in a run of 20 evaluations: python -m benchmarks.on_the_clock

Each try is a new process, which is rank 0 of a job whose collectives are stubbed. It fails if the time grows with the
number of ranks. The target for a Run is 10 ms.
"""

import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from compliance.make_samples import LLAMA_SETTINGS

_EVALUATIONS, _TRIES, _SIZES = 20, 5, (8, 512, 10_000)
_MOST_GROWTH = 1.5  # which allows for noise
_LOSSES = [*[9.0] * (_EVALUATIONS - 1), 3.2]
_OPTIONS: dict[str, Any] = {"org": "A", "platform": "b", "cache_cleared": True, "hyperparameters": LLAMA_SETTINGS}


def _stub_group(size: int) -> None:
    """Make a group of torch's whose other ranks answer at once, and as this one does."""
    import torch.distributed as dist
    from torch.testing._internal.distributed.fake_pg import FakeStore

    def all_reduce(tensor: Any, op: Any = dist.ReduceOp.SUM, group: Any = None) -> None:
        if op == dist.ReduceOp.SUM:
            tensor.copy_(tensor[0].clone() if tensor.ndim == 2 else tensor * size)

    dist.init_process_group("fake", rank=0, world_size=size, store=FakeStore())
    vars(dist).update(all_reduce=all_reduce, barrier=lambda *_: None, get_backend_config=lambda _: "cpu:gloo")


def _plain_loop() -> float:
    import mlptools

    with mlptools.Run("llama31_8b", **_OPTIONS) as run:
        run.start()
        began = time.perf_counter()
        for loss in _LOSSES:
            with run.block():
                run.advance(12288)
            with run.evaluation():
                run.accuracy(loss)
        stopping = time.perf_counter(), time.time()
        run.stop()
    *_, stop = mlptools.read_log(os.environ["COMPLIANCE_FILE"])
    return stopping[0] - began + max(0, stop.time_ms / 1000 - stopping[1])


def _plain_mllog() -> float:
    """Return the time in which mllog alone writes the loop's records, to stdout and a file."""
    from mlperf_logging import mllog

    mllog.config(filename=os.environ["COMPLIANCE_FILE"])
    log = mllog.get_mllogger().event
    log("run_start")
    began = time.perf_counter()
    for loss in _LOSSES:
        for key in ("block_start", "block_stop", "eval_start", "eval_accuracy", "eval_stop"):
            log(key, loss if key == "eval_accuracy" else None, {"samples_count": 12288})
    return time.perf_counter() - began


def _under_lightning() -> float:
    """Return the time in the callback's hooks. The loader comes from a hook, and so on the clock."""
    import lightning
    import torch
    from torch.utils.data import DataLoader

    from mlptools.integrations.lightning import MLPerfCallback

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def train_dataloader(self) -> Any:
            return DataLoader(torch.ones(20_000, 1), LLAMA_SETTINGS["global_batch_size"], shuffle=True)

        def training_step(self, batch: Any) -> Any:
            return self.layer(batch).sum()

        def validation_step(self, batch: Any) -> None:
            self.log("val_loss", _LOSSES[self.global_step - 1])

        def configure_optimizers(self) -> Any:
            return torch.optim.AdamW(
                self.parameters(), LLAMA_SETTINGS["opt_base_learning_rate"], (0.9, 0.95), 1e-5, 0.1
            )

    callback, spent = MLPerfCallback("llama31_8b", **_OPTIONS), []

    @contextlib.contextmanager
    def timed() -> Iterator[None]:
        began, is_running = time.perf_counter(), callback.run.state.phase == "running"
        yield
        spent.append((time.perf_counter() - began) * is_running)

    for name in (name for name in vars(MLPerfCallback) if name.startswith("on_")):
        setattr(callback, name, timed()(getattr(callback, name)))
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    options = {"val_check_interval": 1, "num_sanity_val_steps": 0, "gradient_clip_val": 1.0}
    trainer = lightning.Trainer(callbacks=callback, **options, **quiet)
    trainer.fit(Module(), val_dataloaders=DataLoader(torch.ones(1, 1)))
    return sum(spent)


_WAYS = {"Run": _plain_loop, "mllog alone": _plain_mllog, "Lightning": _under_lightning}


def _milliseconds(way: str, size: int) -> float:
    with tempfile.TemporaryDirectory() as folder, open(os.path.join(folder, "stdout"), "w+") as stdout:
        variables = os.environ | {"COMPLIANCE_FILE": os.path.join(folder, "run.log")}
        command = [sys.executable, "-m", "benchmarks.on_the_clock", way, str(size)]
        done = subprocess.run(command, env=variables, stdout=stdout, stderr=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        stdout.seek(0)
        return 1000 * float(stdout.read().split()[-1])


def main() -> None:
    cases = list(itertools.product(_WAYS, _SIZES))
    tries = [[_milliseconds(*case) for case in cases] for _ in range(_TRIES)]
    times = dict(zip(cases, map(statistics.median, zip(*tries, strict=True)), strict=True))
    for way in _WAYS:
        print(f"On the clock, {way}:", ", ".join(f"{times[way, size]:.1f} ms at {size:,} ranks" for size in _SIZES))
    if any(times[way, _SIZES[-1]] > _MOST_GROWTH * times[way, _SIZES[0]] for way in _WAYS):
        sys.exit("the time grows with the number of ranks")


if __name__ == "__main__" and sys.argv[1:]:
    _stub_group(int(sys.argv[2]))
    print(_WAYS[sys.argv[1]]())
elif __name__ == "__main__":
    main()
