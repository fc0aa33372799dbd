"""Check the log just before the clock starts, while a mistake costs a minute and not a run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from mlptools import messages, settings
from mlptools.distributed.ranks import current_group
from mlptools.errors import DoomedRunError
from mlptools.logger.process_log import process_log
from mlptools.logger.recent_records import is_timeline_key
from mlptools.records.reader import StrPath
from mlptools.runlog import files

if TYPE_CHECKING:
    from mlptools.check.findings import Finding
    from mlptools.check.options import CheckOptions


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
    findings, reasons = _examine(rules) if current_group().rank == 0 else ([], [])
    if mode == "strict" and agree(bool(reasons)):
        raise DoomedRunError(f"stopped before run_start: {'; '.join(reasons) or 'rank 0 says why'}")
    return findings


def require_group(mode: str) -> None:
    """Warn, or in strict mode stop, if the clock is about to start on several ranks that cannot wait for each other."""
    if current_group().has_other_ranks() and not current_group().is_joined:
        reason = "the ranks are not synchronised at run_start, as they have no process group; call setup_dist() first"
        if mode == "strict":
            raise DoomedRunError(f"stopped before run_start: {reason}")
        messages.warn(reason)


def _examine(rules: Rules) -> "tuple[list[Finding], list[str]]":
    """Return the findings, and the reasons to stop. It never raises, as the other ranks are waiting."""
    from mlptools.check.live import check_before_start
    from mlptools.check.summary import is_silenced

    try:
        findings = check_before_start(process_log.file.path, _run_so_far(), rules.options())
    except Exception as error:
        reason = f"the log could not be checked: {error}"
        messages.warn(reason)
        return [], [reason]
    ignored = settings.read_in_job().get("ignore", ())
    findings = [finding for finding in findings if not is_silenced(finding, ignored)]
    for finding in findings:
        say = messages.info if finding.severity == "note" else messages.warn
        severity = "" if finding.severity == "warning" else f"{finding.severity}: "  # a warning is labelled as one
        say(f"{finding.place}: {severity}{finding.message} [{finding.rule}] {finding.help or ''}")
    return findings, [finding.message for finding in findings if finding.severity != "note"]


def _run_so_far() -> bytes:
    """Return this process's records, and those of its job for keys that it leaves to others, such as cache_clear.

    Where the file has them all, each is on the line that it has there.
    """
    entries = process_log.recent.entries()
    entries = entries[max((index + 1 for index, each in enumerate(entries) if each.key == "run_stop"), default=0) :]
    own, own_keys = {entry.line for entry in entries}, {str(entry.key) for entry in entries}
    by_number: dict[int, bytes] = {}
    for record in files.readable_records(process_log.file.path):
        line = files.line_of(record)
        is_from_job = record.time_ms >= process_log.recent.since_ms or record.key.startswith(files.JOB_SCRIPT_KEYS)
        if line in own or (is_from_job and record.key not in own_keys and not is_timeline_key(record.key)):
            by_number[record.line] = line
        elif record.key in files.AFTER_INIT_KEYS:  # all before it was another run's
            by_number = {number: each for number, each in by_number.items() if each in own}
    if own <= set(by_number.values()):
        return b"".join(by_number.get(number, b"\n") for number in range(1, max(by_number, default=0) + 1))
    return b"".join([*(line for line in by_number.values() if line not in own), *(each.line for each in entries)])
