"""`ssd_print`, and mllog's shared logger with the same file and the same care for values."""

import functools
import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from mlperf_logging.mllog import constants

from mlptools import environment, messages, settings
from mlptools.distributed.devices import named_accelerator
from mlptools.distributed.ranks import current_group
from mlptools.logger import preflight
from mlptools.logger.emit import emit, shared_logger
from mlptools.logger.process_log import process_log
from mlptools.untraced import untraced

if TYPE_CHECKING:
    import torch

mllog_const: Any = constants
"""The official keys and values, as the module `mlperf_logging.mllog.constants`."""

mllogger: Any = shared_logger
"""The shared logger of mllog. It logs on every rank that calls it, converts tensors, and writes to the log file too."""


@untraced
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
    key, group = args[0] if args else kwargs.get("key"), current_group()
    if sync:
        accelerator = named_accelerator(device, use_hpu) or group.accelerator()
        if accelerator.is_capturing():
            messages.warn_once(
                f"ssd_print(key={key!r}) cannot wait during CUDA graph capture; call it after graph.replay()"
            )
        else:
            synchronise_for(key, functools.partial(group.barrier, accelerator), all_ranks, _mode_before(key))
    elif _starts_clock(key):
        preflight.check_in_mode(_mode_before(key), preflight.Rules())
    if all_ranks or group.rank == 0:
        emit(event_type, *args, **kwargs)


def attach(*, check: Literal["warn", "strict", "off"] | None = None) -> None:
    """Give code that logs through mllog, as mlperf-common does, the conversion of values, the file and the early check.

    Call it before the first record. `check` is what is done about a doomed run, as for `Run`.
    """
    process_log.attached_mode = settings.check_mode(check)


def synchronise_for(key: Any, wait: Callable[[], None], all_ranks: bool, mode: str, caller: str = "ssd_print") -> None:
    """Check the log in `mode`, and wait at the barrier `wait` ahead of an event, with the warnings that go with it."""
    group, call, starts_clock = current_group(), f"{caller}(key={key!r})", _starts_clock(key)
    with group.waiting_in(call), group.pairing.checked(call, starts_clock, all_ranks):
        if starts_clock:
            preflight.require_group(mode)
            preflight.check_in_mode(mode, preflight.Rules(), functools.partial(group.answers.of_rank_0, "check"))
        wait()


def _starts_clock(key: Any) -> bool:
    return isinstance(key, str) and key == "run_start"


def _mode_before(key: Any) -> str:
    """Return the mode of the check ahead of an event: none, unless it starts the clock and a check was asked for."""
    if not _starts_clock(key):
        return "off"
    return process_log.attached_mode or (settings.check_mode() if os.environ.get(environment.CHECK) else "off")


@untraced
def _log_for_mllog(event_type: str, key: Any, *args: Any, **kwargs: Any) -> None:
    """Log what `mllogger.event`, `start` and `end` are given."""
    # Scripts silence mllog on the ranks that should not log. Inside a Run, rank 0 is known to be one that should.
    if mllogger.logger.isEnabledFor(logging.INFO) or (environment.RUN_SEED in os.environ and current_group().rank == 0):
        preflight.check_in_mode(_mode_before(key), preflight.Rules())
        emit(event_type, key, *args, **kwargs)


mllogger._log_helper = _log_for_mllog
