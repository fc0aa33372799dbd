"""Give a new run a file of its own, which begins with copies of the records that were logged ahead of the run."""

import collections
import itertools
import os

from mlptools import messages
from mlptools.distributed.ranks import current_group
from mlptools.logger.logfile import leads_to
from mlptools.logger.process_log import process_log
from mlptools.logger.recent_records import Entry
from mlptools.records.record import Record
from mlptools.runlog import files


def take_file(name: str | None) -> None:
    """Send every rank's records to the file `name`, or $COMPLIANCE_FILE.

    Every rank calls it, after a barrier. If another job is writing there, the run takes a name beside it.
    """
    file, group = process_log.file, current_group()
    wanted, own = os.path.abspath(name or files.default_log_path()), process_log.recent.begin_run()
    keys = [str(entry.key) for entry in own if entry.key != "cache_clear"]  # which a log may hold any number of
    if (
        keys
        and group.rank == 0
        and any(each.key in files.AFTER_INIT_KEYS for each in files.readable_records(file.path))
    ):
        messages.warn(f"{keys[0]} was logged before entering, so it is in another run's log too; log it with run.log")
    early = _EarlyRecords(own)
    file.switch_to(wanted)
    number = group.from_rank_0(_claim_free_file(wanted, early) if group.rank == 0 else 0)
    if group.rank != 0:
        file.switch_to(_numbered(wanted, number))


class _EarlyRecords:
    """This process's records from before the run, and the files in which its job script and other ranks left theirs."""

    def __init__(self, own: list[Entry]) -> None:
        self._own = collections.Counter(entry.line for entry in own)
        self._ranks_keys = {str(entry.key) for entry in own} if current_group().has_other_ranks() else set()
        self._sources = dict.fromkeys(map(os.path.realpath, [process_log.file.path, files.default_log_path()]))

    def includes(self, record: Record) -> bool:
        is_from_a_rank = record.key in self._ranks_keys and files.is_recent(record)
        return is_from_a_rank or files.is_recent_flush(record) or files.line_of(record) in self._own

    def copy_to(self, path: str) -> None:
        lines = collections.Counter[bytes]()
        for source in self._sources:
            if source != os.path.realpath(path):
                lines |= collections.Counter(files.copy_of_last_lines(source, self.includes))
        present = collections.Counter(map(files.line_of, files.readable_records(path)))
        files.append(path, ((lines | self._own) - present).elements())


def _numbered(path: str, number: int) -> str:
    return f"{path}.parallel-{number}" if number else path


def _claim_free_file(wanted: str, early: _EarlyRecords) -> int:
    """Claim the first file that is not live, fill in the early records, and return the file's number."""
    if os.path.exists(wanted) and not os.path.isfile(wanted):
        return 0  # a pipe or a device holds no earlier run
    since_ms = process_log.recent.since_ms
    appending = [each for each in process_log.other_streams() if getattr(each, "mode", None) == "a"]

    def belongs(record: Record) -> bool:
        return early.includes(record) or record.time_ms > since_ms

    for number in itertools.count():
        path = _numbered(wanted, number)
        if number and os.path.lexists(path):
            continue
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            run_lock = files.claim(path, since_ms, belongs, leads_to(appending, path))
        except BlockingIOError:
            continue
        except OSError:
            return 0  # the first record says why, and is kept until it can be written
        process_log.file.switch_to(path, run_lock)
        if number:
            messages.warn(f"another job is writing to {wanted}, so this run's log is {path}")
        early.copy_to(path)
        break
    return number
