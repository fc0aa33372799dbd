"""`ssd_print`, and mllog's shared logger with the same file and the same care for values."""

import os
from typing import TYPE_CHECKING, Any

from mlperf_logging.mllog import constants

from mlptools import settings
from mlptools.dist.ranks import get_rank
from mlptools.dist.sync import barrier
from mlptools.logger import outputs, preflight
from mlptools.logger.emit import emit, shared_logger
from mlptools.records.encode import plain

if TYPE_CHECKING:
    import torch

mllog_const: Any = constants
mllogger: Any = shared_logger


def ssd_print(
    *args: Any,
    sync: bool = True,
    device: "torch.device | str | int | None" = None,
    use_hpu: bool = False,
    all_ranks: bool = False,
    event_type: str = constants.POINT_IN_TIME,
    **kwargs: Any,
) -> None:
    """Wait at the barrier if `sync`, then log one event on rank 0, or on every rank with `all_ranks`.

    The other arguments are those of mllog's `event`: key, value, metadata, namespace, time_ms, stack_offset
    and clear_line. `event_type` may be mllog_const.INTERVAL_START or INTERVAL_END.
    """
    if (args[0] if args else kwargs.get("key")) == "run_start":
        _check_if_asked(together=sync)
    if sync:
        barrier(device, use_hpu)
    if all_ranks or get_rank() == 0:
        emit(event_type, *args, **kwargs)


def _check_if_asked(together: bool) -> None:
    if os.environ.get(settings.MODE_VARIABLE):
        preflight.check_in_mode(settings.check_mode(), preflight.Rules(), together)


def _log_with_care(event_type: str, key: Any, value: Any = None, metadata: Any = None, **options: Any) -> None:
    """Stands before mllog's own code, which `mllogger.event`, `start` and `end` all run through."""
    if key == "run_start":
        _check_if_asked(together=False)
    outputs.prepare(mllogger.logger)
    offset = mllogger.default_stack_offset if options.get("stack_offset") is None else options["stack_offset"]
    options |= {"stack_offset": offset + 1, "time_ms": plain(options.get("time_ms"), key)}
    type(mllogger)._log_helper(mllogger, event_type, key, plain(value, key), plain(metadata, key), **options)


mllogger._log_helper = _log_with_care
