"""`ssd_print`, and the waiting and checking that come before a record."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mlperf_logging.mllog import constants

from mlptools import messages
from mlptools.check_mode import mode_if_asked
from mlptools.distributed.devices import named_accelerator
from mlptools.distributed.ranks import current_group
from mlptools.logger import early_check
from mlptools.logger.emit import emit
from mlptools.records.record import now_ms
from mlptools.untraced import untraced

if TYPE_CHECKING:
    import torch

mllog_const: Any = constants
"""The official keys and values, as the module `mlperf_logging.mllog.constants`."""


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
    accelerator = (named_accelerator(device, use_hpu) or group.accelerator()) if sync else None
    if accelerator and accelerator.is_capturing():
        messages.warn_once(
            f"ssd_print(key={key!r}) cannot wait during CUDA graph capture; call it after graph.replay()"
        )
        accelerator = None
    if accelerator:
        started_ms = synchronise_for(key, functools.partial(group.barrier, accelerator), mode_if_asked)
    else:
        started_ms = check_for(key, mode_if_asked)
    if all_ranks or group.rank == 0:
        emit(event_type, *args, **kwargs, happened_ms=started_ms)
        early_check.keep_up(key, mode_if_asked)


def synchronise_for(
    key: Any, wait: Callable[[], None], mode: Callable[[], str], caller: str = "ssd_print"
) -> int | None:
    """Wait at the barrier `wait` ahead of an event. For run_start, check the log first, and return its time."""
    group, call, starts_clock = current_group(), f"{caller}(key={key!r})", _starts_clock(key)
    with group.waiting_in(call):
        if starts_clock:
            early_check.require_group(chosen := mode())
            early_check.enforce(chosen, early_check.kept_up_check, on_every_rank=True)
        wait()
        return now_ms() if starts_clock else None  # the other ranks are on their way to the data


def check_for(key: Any, mode: Callable[[], str]) -> int | None:
    """For a run_start with no barrier of ours, return the time of the call, and check the log."""
    if not _starts_clock(key):
        return None
    called_ms = now_ms()  # first, as the other ranks do not wait for the check
    early_check.enforce(mode(), early_check.kept_up_check)
    return called_ms


def _starts_clock(key: Any) -> bool:
    return isinstance(key, str) and key == "run_start"
