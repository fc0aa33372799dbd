"""mlptools' own time on the clock, in a run of 20 evaluations: python -m benchmarks.on_the_clock

Each try is a new process, which is rank 0 of a job whose collectives are stubbed. It fails if the time grows with the
number of ranks.
"""

import contextlib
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
            return DataLoader(torch.ones(20_000, 1), shuffle=True)

        def training_step(self, batch: Any) -> Any:
            return self.layer(batch).sum()

        def validation_step(self, batch: Any) -> None:
            self.log("val_loss", _LOSSES[self.global_step - 1])

        def configure_optimizers(self) -> Any:
            return torch.optim.AdamW(self.parameters())

    callback, spent = MLPerfCallback("llama31_8b", **_OPTIONS), []

    @contextlib.contextmanager
    def timed() -> Iterator[None]:
        began, is_running = time.perf_counter(), callback.run.state.phase == "running"
        yield
        spent.append((time.perf_counter() - began) * is_running)

    for name in (name for name in vars(MLPerfCallback) if name.startswith("on_")):
        setattr(callback, name, timed()(getattr(callback, name)))
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    trainer = lightning.Trainer(callbacks=callback, val_check_interval=1, num_sanity_val_steps=0, **quiet)
    trainer.fit(Module(), val_dataloaders=DataLoader(torch.ones(1, 1)))
    return sum(spent)


_WAYS = {"Run": _plain_loop, "Lightning": _under_lightning}


def _milliseconds(way: str, size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"COMPLIANCE_FILE": os.path.join(folder, "run.log")}
        command = [sys.executable, "-m", "benchmarks.on_the_clock", way, str(size)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return 1000 * float(done.stdout.split()[-1])


def main() -> None:
    for way in _WAYS:
        tries = [[_milliseconds(way, size) for size in _SIZES] for _ in range(_TRIES)]
        times = list(map(statistics.median, zip(*tries, strict=True)))
        cells = ", ".join(f"{each:.1f} ms at {size:,} ranks" for each, size in zip(times, _SIZES, strict=True))
        print(f"On the clock, {way}: {cells}; the target is 10 ms", flush=True)
        if times[-1] > _MOST_GROWTH * times[0]:
            sys.exit("the time grows with the number of ranks")


if __name__ == "__main__" and sys.argv[1:]:
    _stub_group(int(sys.argv[2]))
    print(_WAYS[sys.argv[1]]())
elif __name__ == "__main__":
    main()
