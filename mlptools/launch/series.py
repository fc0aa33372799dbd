"""A whole MLPerf result: several runs, each with a new seed and a file of its own."""

import contextlib
import fcntl
import itertools
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from mlptools import messages
from mlptools.dist.seeds import draw_seed
from mlptools.errors import CheckError, DoomedRunError, LaunchError, MlptoolsError, os_reason
from mlptools.launch.transcript import records_file, recover
from mlptools.records.locks import is_live
from mlptools.records.reader import BLOCK_BYTES, read_blocks
from mlptools.records.record import Record
from mlptools.records.scanner import Scanner
from mlptools.runlog.files import LOG_VARIABLE, SEED_VARIABLE, set_aside
from mlptools.runlog.keys import INTERRUPTED_BY

_MOST_ATTEMPTS = 3

Launch = Callable[[str, Mapping[str, str]], None]  # does one run, given its result file and its variables


class Step(NamedTuple):
    number: int  # from 1
    log: str
    state: str  # "kept" from an earlier start, "starting" or "ended"
    seed: int | None = None


def result_files(folder: str, runs: int) -> list[str]:
    return [os.path.join(folder, f"result_{index}.txt") for index in range(runs)]


def is_finished(log: str) -> bool:
    """Return whether a run ended by its own choice. A missed target counts: to repeat it would be picking results."""
    return _ending(log) == "finished"


def _ending(log: str) -> str | None:
    stops = list(_stops(log))
    return "interrupted" if any(stop.meta(INTERRUPTED_BY) for stop in stops) else "finished" if stops else None


def _stops(log: str) -> Iterator[Record]:
    """Yield the run_stop records. Only the blocks that name one are scanned, since a result file can be huge."""
    unfinished = b""
    with contextlib.suppress(CheckError):
        for block in itertools.chain(read_blocks(log), [b"\n"]):
            lines, _, unfinished = (unfinished[-BLOCK_BYTES:] + block).rpartition(b"\n")
            if b"run_stop" in lines:
                records = Scanner(encoding="utf-8").feed(lines + b"\n").records
                yield from (record for record in records if record.key == "run_stop")


def run_series(folder: str, runs: int, launch: Launch) -> Iterator[Step]:
    """Do the runs that the folder lacks. Nothing in it is overwritten."""
    with _alone_in(folder):
        for number, log in enumerate(result_files(folder, runs), 1):
            _complete_earlier_run(log)
            if is_finished(log):
                yield Step(number, log, "kept")
                continue
            _move_unfinished(log)
            for _ in range(_MOST_ATTEMPTS):
                seed = draw_seed()
                yield Step(number, log, "starting", seed)
                _run_once(log, seed, launch)
                if _ending(log) != "interrupted":
                    break
                _move_unfinished(log)
            else:
                raise LaunchError(f"run {number} was interrupted {_MOST_ATTEMPTS} times in a row; start again to go on")
            yield Step(number, log, "ended", seed)


def _run_once(log: str, seed: int, launch: Launch) -> None:
    variables = {LOG_VARIABLE: records_file(log), SEED_VARIABLE: str(seed)}
    if "PYTHONUNBUFFERED" not in os.environ:  # into a pipe, Python would hold records back, and lose them in a kill
        variables["PYTHONUNBUFFERED"] = "1"
    try:
        launch(log, variables)
    except DoomedRunError as error:
        _move_unfinished(log)  # whatever it logged as it was stopped, it did not end by its own choice
        raise LaunchError(f"the job was stopped, since its run cannot pass: {error}") from None
    except BaseException:
        if not is_finished(log):  # the job may have failed only after run_stop, in its clean-up
            _move_unfinished(log)
        raise
    if not _holds_a_record(log):
        _move_unfinished(log)
        raise LaunchError(f"the command logged no record; it must print MLLOG lines, or write them to ${LOG_VARIABLE}")


def _holds_a_record(log: str) -> bool:
    """Return whether the file holds a record, even a damaged one, for the check to speak of."""
    scanner = Scanner()
    return any(batch.records or batch.flaws for batch in map(scanner.feed, read_blocks(log, decompress=False)))


def _complete_earlier_run(log: str) -> None:
    """Wait for the job of a launcher that was killed, and gather what it logged."""
    if os.path.exists(records_file(log)) and is_live(log):
        messages.info(f"waiting for the end of the job that is writing to {log}")
        while is_live(log):
            time.sleep(0.2)
    try:
        recover(log)
    except OSError as error:
        raise MlptoolsError(f"cannot add the records of {records_file(log)} to {log}: {os_reason(error)}") from None


def _move_unfinished(log: str) -> None:
    if os.path.isfile(log) and not os.path.getsize(log):
        os.unlink(log)
    elif os.path.lexists(log):
        try:
            messages.info(f"the unfinished {log} is kept as {set_aside(log)}")
        except OSError as error:
            raise MlptoolsError(f"cannot move the unfinished {log} aside: {os_reason(error)}") from None


@contextlib.contextmanager
def _alone_in(folder: str) -> Iterator[None]:
    try:
        os.makedirs(folder, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise MlptoolsError(f"cannot use the folder {folder}: {os_reason(error)}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MlptoolsError(f"another mlptools launch is writing to {folder}") from None
        except OSError:
            pass  # some cluster file systems have no locks
        yield
    finally:
        os.close(descriptor)
