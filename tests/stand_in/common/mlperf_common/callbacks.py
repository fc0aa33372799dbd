import lightning
import torch.distributed as dist

from mlperf_common.logging import MLLoggerWrapper


class Handler:
    def global_rank(self):
        return dist.get_rank()

    def barrier(self, sync_group=None):
        dist.barrier(sync_group)


mllogger = MLLoggerWrapper(Handler())


class LoggingCallback(lightning.Callback):
    """Logs through the module's own wrapper, which a script cannot pass in."""

    def __init__(self, settings):
        self.settings = settings

    def on_train_start(self, trainer, module):
        mllogger.start("init_start")
        for key, value in self.settings.items():
            mllogger.event(key, value)
        mllogger.log_init_stop_run_start()
        mllogger.start("block_start", metadata={"samples_count": 12288})

    def on_train_end(self, trainer, module):
        mllogger.end("block_stop", metadata={"samples_count": 12288})
        mllogger.event("eval_accuracy", trainer.callback_metrics["loss"], metadata={"samples_count": 12288})
        mllogger.end("run_stop", metadata={"status": "success"}, sync=True)
