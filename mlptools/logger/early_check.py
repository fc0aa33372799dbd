"""Have the log checked just before the clock starts, while a mistake costs a minute and not a run.

The checker is loaded only by a process that checks.
"""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mlptools import environment, messages
from mlptools.distributed.collectives import from_rank_0
from mlptools.distributed.ranks import current_group
from mlptools.errors import DoomedRunError, MlptoolsError
from mlptools.logger.process_log import process_log
from mlptools.records.keys import comes_after_init

if TYPE_CHECKING:
    from mlptools.check.early import EarlyCheck
    from mlptools.check.findings import Finding

_kept_up: "EarlyCheck | None" = None


def check_so_far(
    *, strict: bool = False, ruleset: str | None = None, rules: str | os.PathLike[str] | None = None
) -> "list[Finding]":
    """Report the failures that no later record can undo, and the required settings that are still missing.

    Call it on every rank, before logging run_start. Rank 0 checks, warns and gets the findings; the others get
    an empty list. With `strict`, any error or warning raises DoomedRunError on every rank.
    """
    if not strict:
        return enforce("warn", lambda: new_check(ruleset, rules))
    with current_group().waiting_in("check_so_far(strict=True)"):
        current_group().barrier()  # other ranks' records must be in the file
        return enforce("strict", lambda: new_check(ruleset, rules), on_every_rank=True)


def new_check(ruleset: str | None = None, rules: str | os.PathLike[str] | None = None) -> "EarlyCheck":
    """Return a check of this process's log."""
    from mlptools.check.early import EarlyCheck
    from mlptools.check.options import AskedRules

    return EarlyCheck(process_log.recent, lambda: process_log.file.path, AskedRules(ruleset, rules))


def kept_up_check() -> "EarlyCheck":
    """Return the check that has followed the settings so far, or else a new one."""
    return _kept_up or new_check()


def enforce(mode: str, check: "Callable[[], EarlyCheck]", on_every_rank: bool = False) -> "list[Finding]":
    """Check on rank 0, and in strict mode stop a doomed run: on all ranks, if the call is made `on_every_rank`."""
    if mode == "off":
        return []
    findings, reasons = check().report() if current_group().rank == 0 else ([], [])
    if mode == "strict" and (from_rank_0(bool(reasons)) if on_every_rank else reasons):
        raise DoomedRunError(f"stopped before run_start: {'; '.join(reasons) or 'rank 0 says why'}")
    return findings


def keep_up(key: Any, mode: Callable[[], str]) -> None:
    """Check in silence after a setting, for a script that may log run_start while its other ranks go ahead."""
    global _kept_up
    if process_log.recent.has_started_clock or environment.RUN_SEED in os.environ:  # a Run has its own check
        _kept_up = None
    elif isinstance(key, str) and not comes_after_init(key):
        with contextlib.suppress(MlptoolsError):  # a malformed mode is named at run_start
            if _kept_up or (current_group().rank == 0 and mode() != "off"):
                _kept_up = kept_up_check()
                _kept_up.keep_up(key)


def require_group(mode: str) -> None:
    """Warn, or in strict mode stop, if the clock is about to start on several ranks that cannot wait for each other."""
    if current_group().has_other_ranks() and not current_group().is_joined:
        reason = "the ranks are not synchronised at run_start, as they have no process group; call setup_dist() first"
        if mode == "strict":
            raise DoomedRunError(f"stopped before run_start: {reason}")
        messages.warn(reason)
