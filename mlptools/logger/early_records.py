"""Give a new run a file of its own, which begins with the records that were logged ahead of the run."""

import collections
import itertools
import os

from mlptools import messages
from mlptools.distributed.ranks import current_group
from mlptools.errors import os_reason
from mlptools.logger.process_log import process_log
from mlptools.logger.recent_records import Entry
from mlptools.records.record import TOKEN, Record
from mlptools.runlog import files


def take_file(name: str | None) -> None:
    """Send every rank's records to the file `name`, or $COMPLIANCE_FILE.

    Every rank calls it, after a barrier. If another job is writing there, the run takes a name beside it.
    """
    wanted, early_file = os.path.abspath(name or files.default_log_path()), process_log.file.path
    early, number = process_log.recent.begin_run(), 0
    process_log.file.switch_to(wanted)
    if current_group().rank == 0:
        number = _claim_free_file(wanted, early_file, early)
    number = current_group().from_rank_0(number)
    if current_group().rank != 0:
        process_log.file.switch_to(_numbered(wanted, number))


def _numbered(path: str, number: int) -> str:
    return f"{path}.parallel-{number}" if number else path


def _claim_free_file(wanted: str, early_file: str, early: list[Entry]) -> int:
    """Claim the first file that is not live, fill in the early records, and return the file's number."""
    if os.path.exists(wanted) and not os.path.isfile(wanted):
        return 0  # a pipe or a device holds no earlier run
    for number in itertools.count():
        path = _numbered(wanted, number)
        if number and os.path.lexists(path):
            continue
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            run_lock, kept = files.claim(path, process_log.recent.since_ms)
        except BlockingIOError:
            continue
        except OSError:
            return 0  # the first record says why, and is kept until it can be written
        process_log.file.switch_to(path, run_lock)
        if number:
            messages.warn(f"another job is writing to {wanted}, so this run's log is {path}")
        try:
            _gather_early_records(path, kept, early_file, early)
        except OSError as error:
            messages.warn(f"cannot move the records from before the run to {path}: {os_reason(error)}")
        break
    return number


def _gather_early_records(path: str, kept: str | None, early_file: str, early: list[Entry]) -> None:
    def is_same_file(other: str) -> bool:
        return os.path.realpath(other) == os.path.realpath(path)

    own_keys = [entry.key for entry in early] if current_group().has_other_ranks() else []

    def is_from_this_job(record: Record) -> bool:
        return files.is_recent_flush(record) or (record.key in own_keys and files.is_recent(record))

    lines = [entry.line for entry in early]
    present = collections.Counter(TOKEN + record.raw + b"\n" for record in files.readable_records(path))
    missing = list((collections.Counter(lines) - present).elements())
    try:
        if source := kept if is_same_file(early_file) else early_file:
            files.erase(source, missing)
        if kept:
            files.move_last_records(
                kept, path, lambda each: is_from_this_job(each) or each.time_ms > process_log.recent.since_ms
            )
        for source in dict.fromkeys([early_file, os.path.abspath(files.default_log_path())]):
            if not is_same_file(source):
                files.move_last_records(source, path, is_from_this_job)
    finally:
        with open(path, "ab") as file:
            file.writelines(missing)
