"""The logging interface of NVIDIA's mlperf-common, for code that uses only its wrapper and its torch handler.

Its `constants` is the same module as `mllog_const`. Code that needs more of it keeps it, and calls `mlptools.attach`.
"""

import os
from typing import Any

from mlperf_logging.mllog import constants

from mlptools import environment
from mlptools.callers import mllog_offset
from mlptools.check_mode import check_mode
from mlptools.distributed.ranks import current_group
from mlptools.distributed.sync import barrier
from mlptools.logger import early_check, events
from mlptools.logger.emit import emit
from mlptools.logger.process_log import shared_logger
from mlptools.logger.values import plain
from mlptools.untraced import untraced

__all__ = ["MLLoggerWrapper", "PyTCommunicationHandler", "constants", "mllogger"]

_OFFSET_OF_CALLER = 3  # the stack offset at which mlperf-common finds the code that called it
_EVENT_TYPES = {"start": constants.INTERVAL_START, "end": constants.INTERVAL_END, "event": constants.POINT_IN_TIME}


class PyTCommunicationHandler:
    """Tells a wrapper its rank, which is right before the process group exists too, and gives it a barrier."""

    def __init__(self, **_: Any) -> None:
        pass

    def global_rank(self) -> int:
        """Return the rank among all the job's processes."""
        return current_group().rank

    def is_distributed(self) -> bool:
        """Tell whether the job has other ranks."""
        return current_group().has_other_ranks()

    def barrier(self, sync_group: Any = None) -> None:
        """Wait for the device's queued work, then for the ranks of `sync_group`, or for all."""
        barrier(group=sync_group)

    def device_sync(self) -> None:
        """Wait for the device's queued work."""
        current_group().accelerator().synchronize()


class MLLoggerWrapper:
    """Logs on one rank, and with no barrier unless it is asked for one. The log is checked before run_start.

    `default_log_kwargs` are passed to mllog with every event that does not give them itself.
    """

    constants = constants

    def __init__(
        self, comm_handler: Any, mllogger: Any = None, default_stack_offset: int = 3, **default_log_kwargs: Any
    ) -> None:
        self.comm_handler = comm_handler
        self.mllogger = shared_logger if mllogger is None else mllogger
        self.default_stack_offset = default_stack_offset
        self.default_log_kwargs = default_log_kwargs

    @untraced
    def start(self, *args: Any, **kwargs: Any) -> None:
        """Log the start of an interval. It takes what `event` takes."""
        self._log("start", *args, **kwargs)

    @untraced
    def end(self, *args: Any, **kwargs: Any) -> None:
        """Log the end of an interval. It takes what `event` takes."""
        self._log("end", *args, **kwargs)

    @untraced
    def event(self, *args: Any, **kwargs: Any) -> None:
        """Log a point in time, with mllog's arguments.

        It is logged on `unique_log_rank` (0), or on every rank with `unique=False`. With `sync=True`, the ranks of
        `sync_group`, or all, first wait for each other.
        """
        self._log("event", *args, **kwargs)

    def mlperf_submission_log(
        self, benchmark: str, num_nodes: int | str | None = None, org: str | None = None, platform: str | None = None
    ) -> None:
        """Log the fields of a closed, on-premise submission. Those not given come from the environment."""
        num_nodes = num_nodes or os.environ.get("SLURM_JOB_NUM_NODES", 1)
        platform = platform or os.environ.get(environment.SUBMISSION_PLATFORM, "SUBMISSION_PLATFORM_PLACEHOLDER")
        fields = {
            constants.SUBMISSION_BENCHMARK: benchmark,
            constants.SUBMISSION_ORG: org or os.environ.get(environment.SUBMISSION_ORG, "SUBMISSION_ORG_PLACEHOLDER"),
            constants.SUBMISSION_DIVISION: constants.CLOSED,
            constants.SUBMISSION_STATUS: constants.ONPREM,
            constants.SUBMISSION_PLATFORM: f"{num_nodes}x{platform}",
        }
        for key, value in fields.items():
            self.event(key=key, value=value)

    def log_weights_initialization(self, tensor_name: str, **options: Any) -> None:
        """Log that a tensor of the model is initialised."""
        self.event(key=constants.WEIGHTS_INITIALIZATION, metadata={"tensor": tensor_name}, **options)

    def log_init_stop_run_start(self, time_ms: float | None = None) -> None:
        """End initialisation and start the clock, with barriers so that no rank touches data before it runs."""
        self.end(key=constants.INIT_STOP, sync=True, time_ms=time_ms)
        self.start(key=constants.RUN_START, sync=True, time_ms=time_ms)
        self.comm_handler.barrier()

    def log_run_stop(
        self,
        status: str,
        sync: bool = True,
        unique: bool = True,
        unique_log_rank: int = 0,
        sync_group: Any = None,
        **metadata: Any,
    ) -> None:
        """Stop the clock, with `sync` once the ranks are done. Further keywords become the record's metadata."""
        ranks = {"unique": unique, "unique_log_rank": unique_log_rank, "sync": sync, "sync_group": sync_group}
        self.end(key=constants.RUN_STOP, metadata={"status": status, **metadata}, **ranks)

    def _log(self, method: str, *args: Any, **kwargs: Any) -> None:
        given = dict(zip(("key", "value", "metadata", "namespace", "time_ms"), args, strict=False))
        options = self.default_log_kwargs | given | kwargs
        is_unique, logging_rank = options.pop("unique", True), options.pop("unique_log_rank", 0)
        key = options.get("key")
        started_ms = self._prepare(key, options.pop("sync", False), options.pop("sync_group", None))
        if is_unique and self.comm_handler.global_rank() != logging_rank:
            return
        depth = (options.pop("stack_offset", None) or self.default_stack_offset) + options.pop("internal_call", False)
        offset = depth - _OFFSET_OF_CALLER + 1
        if self.mllogger is shared_logger:
            emit(_EVENT_TYPES[method], **options, stack_offset=offset, happened_ms=started_ms)
            early_check.keep_up(key, self._mode)
        else:
            getattr(self.mllogger, method)(**plain(options, key), stack_offset=mllog_offset(offset))

    def _prepare(self, key: Any, sync: bool, sync_group: Any) -> int | None:
        """Wait at the barrier if there is to be one. For run_start, check the log, and return its time."""
        if sync and sync_group is None and isinstance(self.comm_handler, PyTCommunicationHandler):
            return events.synchronise_for(key, self.comm_handler.barrier, self._mode, "mllogger.event")
        started_ms = events.check_for(key, self._mode) if self.comm_handler.global_rank() == 0 else None
        if sync:
            self.comm_handler.barrier(sync_group)
        return None if sync else started_ms

    def _mode(self) -> str:
        return check_mode() if self.mllogger is shared_logger else "off"  # another logger's records are unseen


mllogger = MLLoggerWrapper(PyTCommunicationHandler())
"""A wrapper that is ready to use, with a `PyTCommunicationHandler`."""
