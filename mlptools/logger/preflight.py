"""Check the log just before the clock starts, while a mistake costs a minute and not a run."""

import os
from typing import TYPE_CHECKING, NamedTuple

from mlptools import messages
from mlptools.dist.ranks import get_rank
from mlptools.dist.sync import barrier, current_device, from_rank_0, usable_distributed
from mlptools.errors import CheckError, DoomedRunError
from mlptools.logger.outputs import log_file
from mlptools.records.reader import StrPath
from mlptools.text import printable

if TYPE_CHECKING:
    from mlptools.check.findings import Finding
    from mlptools.check.options import CheckOptions


class Rules(NamedTuple):
    ruleset: str | None = None
    own_file: StrPath | None = None

    def options(self) -> "CheckOptions":
        from mlptools.check.options import check_options

        return check_options(self.ruleset or os.environ.get("MLPTOOLS_RULESET") or None, rules=self.own_file)


def check_so_far(*, strict: bool = False, ruleset: str | None = None, rules: StrPath | None = None) -> "list[Finding]":
    """Report what already dooms the run, and the required settings that are still missing.

    Call it on every rank, before logging run_start. Rank 0 checks, warns and gets the findings; the others get
    an empty list. With `strict`, any error or warning raises DoomedRunError on every rank.
    """
    return check_in_mode("strict" if strict else "warn", Rules(ruleset, rules), together=strict)


def check_in_mode(mode: str, rules: Rules, together: bool) -> "list[Finding]":
    """`together`: every rank is making this call, so they can wait for each other and share the outcome."""
    if mode == "off":
        return []
    if together:
        barrier()  # other ranks' records must be in the file
    findings, reasons = _examine(rules) if get_rank() == 0 else ([], [])
    if mode == "strict":
        is_doomed = bool(reasons)
        if together and usable_distributed():
            is_doomed = bool(from_rank_0([is_doomed], current_device(None, False))[0])
        if is_doomed:
            raise DoomedRunError(f"stopped before run_start: {'; '.join(reasons) or 'rank 0 says why'}")
    return findings


def _examine(rules: Rules) -> "tuple[list[Finding], list[str]]":
    """The findings, and the reasons to stop. It never raises, as the other ranks are waiting."""
    from mlptools.check.live import check_before_start

    path = log_file.path
    try:
        if not os.path.isfile(path):
            raise CheckError(f"{path} is not a file that can be read back")
        findings = check_before_start(path, rules.options())
    except Exception as error:
        reason = f"the log could not be checked: {error}"
        messages.warn(printable(reason))
        return [], [reason]
    for finding in findings:
        say = messages.info if finding.severity == "note" else messages.warn
        say(printable(f"{finding.place}: {finding.severity}: {finding.message} [{finding.rule}] {finding.help}"))
    return findings, [finding.message for finding in findings if finding.severity != "note"]
