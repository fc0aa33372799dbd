"""Give a new run a file of its own, which begins with copies of the records that were logged ahead of the run."""

import itertools
import os

from mlptools import messages
from mlptools.distributed.collectives import from_rank_0
from mlptools.distributed.ranks import current_group
from mlptools.environment import log_path
from mlptools.logger.process_log import ProcessLog, own_streams_to
from mlptools.records import files
from mlptools.records.keys import AFTER_INIT_KEYS
from mlptools.records.record import Record
from mlptools.records.this_run import EarlyRecords


def take_file(log: ProcessLog, name: str | None) -> None:
    """Send every rank's records to the file `name`, or $COMPLIANCE_FILE.

    Every rank calls it, after a barrier. If another job is writing there, the run takes a name beside it.
    """
    file, group = log.file, current_group()
    wanted, own = os.path.abspath(log_path(name)), log.recent.begin_run()
    keys = [str(entry.key) for entry in own if entry.key != "cache_clear"]  # which a log may hold any number of
    if keys and group.rank == 0 and any(each.key in AFTER_INIT_KEYS for each in files.readable_records(file.path)):
        messages.warn(f"{keys[0]} was logged before entering, so it is in another run's log too; log it with run.log")
    early = EarlyRecords(own, [file.path, log_path()], group.has_other_ranks())
    file.switch_to(wanted)
    number = from_rank_0(_claim_free_file(log, wanted, early) if group.rank == 0 else 0)
    if group.rank != 0:
        file.switch_to(_numbered(wanted, number))


def _numbered(path: str, number: int) -> str:
    return f"{path}.parallel-{number}" if number else path


def _claim_free_file(log: ProcessLog, wanted: str, early: EarlyRecords) -> int:
    """Claim the first file that is not live, fill in the early records, and return the file's number."""
    if os.path.exists(wanted) and not os.path.isfile(wanted):
        return 0  # a pipe or a device holds no earlier run
    since_ms = log.recent.since_ms

    def belongs(record: Record) -> bool:
        return early.includes(record) or record.time_ms > since_ms

    for number in itertools.count():
        path = _numbered(wanted, number)
        if number and os.path.lexists(path):
            continue
        streams = own_streams_to(path)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            run_lock = files.claim(path, since_ms, belongs, is_held_open=bool(streams))
        except BlockingIOError:
            continue
        except OSError:
            return 0  # the first record says why, and is kept until it can be written
        log.file.switch_to(path, run_lock)
        if number:
            messages.warn(f"another job is writing to {wanted}, so this run's log is {path}")
        early.copy_to(path)
        for stream in streams:
            os.lseek(stream.fileno(), 0, os.SEEK_END)  # one that does not append would leave a hole
        break
    return number
