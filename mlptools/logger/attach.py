"""Route the calls of mllog's shared logger through mlptools, for scripts that ask for that."""

import logging
import os
from typing import Any, Literal

from mlptools import environment
from mlptools.check_mode import attach_mode, mode_if_asked
from mlptools.distributed.ranks import current_group
from mlptools.logger import early_check
from mlptools.logger.emit import emit
from mlptools.logger.events import check_for
from mlptools.logger.process_log import shared_logger
from mlptools.untraced import untraced


def attach(*, check: Literal["warn", "strict", "off"] | None = None) -> None:
    """Give code that logs through mllog, as mlperf-common does, the conversion of values, the file and the early check.

    Call it before the first record. `check` is what this process does about a doomed run, as for `Run`.
    """
    attach_mode(check)
    hook_mllog()


def hook_mllog() -> Any:
    """Replace the private method behind the shared logger's `event`, `start` and `end`, and return that logger."""
    shared_logger._log_helper = _log_for_mllog
    return shared_logger


@untraced
def _log_for_mllog(event_type: str, key: Any, *args: Any, **kwargs: Any) -> None:
    # Scripts silence mllog on the ranks that should not log. Inside a Run, rank 0 is known to be one that should.
    is_in_run = environment.RUN_SEED in os.environ
    if shared_logger.logger.isEnabledFor(logging.INFO) or (is_in_run and current_group().rank == 0):
        emit(event_type, key, *args, **kwargs, happened_ms=check_for(key, mode_if_asked))
        early_check.keep_up(key, mode_if_asked)
