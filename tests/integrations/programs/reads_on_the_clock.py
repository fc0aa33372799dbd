"""Print each file of mlperf-logging's that is read on the clock, when Lightning shows its loader late."""

import sys

import lightning
import mlperf_logging

from tests.integrations.with_torch.under_lightning import QUIET, loader, new_callback, new_module

PACKAGE = mlperf_logging.__path__[0]


def print_if_on_the_clock(event, arguments):
    is_read = event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith(PACKAGE)
    if is_read and callback.run.state.phase == "running":
        print("read on the clock:", arguments[0])


callback = new_callback()
sys.addaudithook(print_if_on_the_clock)
module = new_module(lightning, train_dataloader=lambda self: loader(), val_dataloader=lambda self: loader())
lightning.Trainer(callbacks=callback, max_epochs=2, **QUIET).fit(module)
