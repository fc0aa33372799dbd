"""Check a job's own records before its clock starts, and as they come, so that little is left to do at that point."""

import contextlib
import os
from collections.abc import Callable

from msgspec import structs

from mlptools import environment, messages, settings
from mlptools.check.findings import Finding
from mlptools.check.live import findings_before_start
from mlptools.check.log import LogChecker
from mlptools.check.options import AskedRules
from mlptools.check.summary import is_silenced
from mlptools.records.keys import JOB_SCRIPT_KEYS
from mlptools.records.recent import RecentRecords
from mlptools.records.this_run import keys_printed_before, run_so_far


class EarlyCheck:
    """The check of one run's settings. It reads the file again only if another process has written to it."""

    def __init__(self, recent: RecentRecords, path: Callable[[], str], rules: AskedRules) -> None:
        self._recent, self._path, self._rules = recent, path, rules
        self._ignored = settings.read_in_job().get("ignore", ())
        self._keys: set[str] = set()  # after whose first records it has looked
        self._checker: LogChecker | None = None  # and None again once the file holds more than it was given
        self._printed_before: set[str] | None = None  # by the job script of a series
        self._source = "", 0  # the file, and the time at which this run's records began
        self._entries = self._size = 0  # of this process and of the file, when the checker was last given any

    def keep_up(self, key: str) -> None:
        """Take in a record, in silence. The first of each key is judged too, which loads all that `report` needs."""
        with contextlib.suppress(Exception):  # `report` says why
            if key in self._keys:
                self._checker = self._caught_up()
                return
            self._keys.add(key)
            if self._findings():
                messages.load()

    def report(self) -> tuple[list[Finding], list[str]]:
        """Say the findings, and return them with the reasons to stop. It never raises: the other ranks are waiting."""
        try:
            findings = self._findings()
        except Exception as error:
            reason = f"the log could not be checked: {error}"
            messages.warn(reason)
            return [], [reason]
        for finding in findings:
            say = messages.info if finding.severity == "note" else messages.warn
            severity = "" if finding.severity == "warning" else f"{finding.severity}: "  # a warning is labelled as one
            say(f"{finding.place}: {severity}{finding.message} [{finding.rule}] {finding.help or ''}")
        return findings, [finding.message for finding in findings if finding.severity != "note"]

    def _findings(self) -> list[Finding]:
        """Return the failures that no later record can undo, and the required settings that are still missing."""
        if (checker := self._caught_up()) is None:
            self._source, self._size = (self._path(), self._recent.since_ms), self._size_of_file()
            self._entries = len(self._recent.first_entries())
            checker = LogChecker(self._path(), self._rules.options())
            checker.feed(run_so_far(self._recent, self._path()))
        result_file = environment.read(environment.RESULT_FILE)
        if result_file and self._printed_before is None:
            self._printed_before = keys_printed_before(self._recent, result_file)
        findings = findings_before_start(checker, self._is_from_job_script)
        self._checker = checker
        if environment.is_launchers_copy(self._path()):  # which is removed after the run
            findings = [structs.replace(finding, path=result_file, line=None) for finding in findings]
        return [finding for finding in findings if not is_silenced(finding, self._ignored)]

    def _is_from_job_script(self, key: str) -> bool:
        """Where the result file cannot be read or lags, leave a script's usual keys to the launcher, who sees all."""
        if self._printed_before is not None:
            return key in self._printed_before
        return bool(environment.read(environment.RESULT_FILE)) and key.startswith(JOB_SCRIPT_KEYS)

    def _caught_up(self) -> LogChecker | None:
        """Take the checker, and give it what this process has logged since. Return None if the file must be read."""
        checker, self._checker = self._checker, None  # so that one which fails is dropped
        new, size = self._recent.first_entries(self._entries), self._size_of_file()
        lines = b"".join(entry.line for entry in new)
        if checker is None or self._source != (self._path(), self._recent.since_ms) or size > self._size + len(lines):
            return None
        checker.feed(lines)
        self._entries, self._size = self._entries + len(new), size
        return checker

    def _size_of_file(self) -> int:
        try:
            return os.path.getsize(self._path())
        except OSError:
            return 0
