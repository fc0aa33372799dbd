"""Check the log just before the clock starts, while a mistake costs a minute and not a run."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from mlptools import messages, settings
from mlptools.distributed.ranks import current_group
from mlptools.errors import DoomedRunError
from mlptools.logger.process_log import process_log
from mlptools.logger.recent_records import is_timeline_key
from mlptools.records.reader import StrPath

if TYPE_CHECKING:
    from mlptools.check.findings import Finding
    from mlptools.check.options import CheckOptions
    from mlptools.logger.running_check import RunningCheck

_kept_up: "_EarlyCheck | None" = None


class Rules(NamedTuple):
    """The round and the user's own rule file that a script asked for, if any."""

    ruleset: str | None = None
    own_file: StrPath | None = None

    def options(self) -> "CheckOptions":
        """Return the options for a check. The settings supply what the script left open."""
        from mlptools.check.options import check_options

        made = settings.read_in_job()
        return check_options(self.ruleset or made.get("ruleset"), made.get("usage"), rules=self.own_file)


def check_so_far(*, strict: bool = False, ruleset: str | None = None, rules: StrPath | None = None) -> "list[Finding]":
    """Report the failures that no later record can undo, and the required settings that are still missing.

    Call it on every rank, before logging run_start. Rank 0 checks, warns and gets the findings; the others get
    an empty list. With `strict`, any error or warning raises DoomedRunError on every rank.
    """
    if not strict:
        return check_in_mode("warn", Rules(ruleset, rules))
    group = current_group()
    with group.waiting_in("check_so_far(strict=True)"):
        group.barrier()  # other ranks' records must be in the file
        return check_in_mode("strict", Rules(ruleset, rules), group.from_rank_0)


def check_in_mode(mode: str, rules: Rules, agree: Callable[[bool], bool] = bool) -> "list[Finding]":
    """Check on rank 0, and in strict mode stop a doomed run. `agree` gives every rank that calls it rank 0's answer."""
    if mode == "off":
        return []
    findings, reasons = _check_under(rules).report() if current_group().rank == 0 else ([], [])
    if mode == "strict" and agree(bool(reasons)):
        raise DoomedRunError(f"stopped before run_start: {'; '.join(reasons) or 'rank 0 says why'}")
    return findings


def keep_up(key: Any, mode: Callable[[], str]) -> None:
    """Check in silence after a setting, for a script that may log run_start while its other ranks go ahead."""
    global _kept_up
    if process_log.has_started_clock:
        _kept_up = None
    if process_log.has_started_clock or process_log.run or not isinstance(key, str) or is_timeline_key(key):
        return
    with contextlib.suppress(Exception):  # the check before run_start says why
        if _kept_up is None and current_group().rank == 0 and mode() != "off":
            _kept_up = _EarlyCheck(Rules())
        if _kept_up:
            _kept_up.keep_up(key)


def require_group(mode: str) -> None:
    """Warn, or in strict mode stop, if the clock is about to start on several ranks that cannot wait for each other."""
    if current_group().has_other_ranks() and not current_group().is_joined:
        reason = "the ranks are not synchronised at run_start, as they have no process group; call setup_dist() first"
        if mode == "strict":
            raise DoomedRunError(f"stopped before run_start: {reason}")
        messages.warn(reason)


def _check_under(rules: Rules) -> "_EarlyCheck":
    return _kept_up if _kept_up and _kept_up.rules == rules and not process_log.run else _EarlyCheck(rules)


class _EarlyCheck:
    """The check of one run's settings, under the rules that were asked for."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._keys: set[str] = set()  # after whose first records it has looked
        self._running: RunningCheck | None = None
        self._ignored = settings.read_in_job().get("ignore", ())

    def keep_up(self, key: str) -> None:
        """Take in a record. The first of each key is judged too, which loads all that the last look will need."""
        if key not in self._keys:
            self._keys.add(key)
            if self._look():
                messages.load()
        elif self._running:
            self._running.catch_up()

    def _look(self) -> "list[Finding]":
        """Return the findings that are not silenced, or raise whatever has kept them from being found."""
        from mlptools.check.summary import is_silenced
        from mlptools.logger.running_check import RunningCheck

        running, self._running = self._running or RunningCheck(self.rules.options()), None  # dropped if it fails
        findings = running.findings()
        self._running = running
        return [finding for finding in findings if not is_silenced(finding, self._ignored)]

    def report(self) -> "tuple[list[Finding], list[str]]":
        """Say the findings, and return them with the reasons to stop. It never raises: the other ranks are waiting."""
        try:
            findings = self._look()
        except Exception as error:
            reason = f"the log could not be checked: {error}"
            messages.warn(reason)
            return [], [reason]
        for finding in findings:
            say = messages.info if finding.severity == "note" else messages.warn
            severity = "" if finding.severity == "warning" else f"{finding.severity}: "  # a warning is labelled as one
            say(f"{finding.place}: {severity}{finding.message} [{finding.rule}] {finding.help or ''}")
        return findings, [finding.message for finding in findings if finding.severity != "note"]
