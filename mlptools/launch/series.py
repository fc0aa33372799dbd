"""A whole MLPerf result: several runs, each with a new seed and a file of its own."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from mlptools import messages
from mlptools.dist.seeds import draw_seed
from mlptools.errors import CheckError, LaunchError, MlptoolsError, os_reason
from mlptools.records.files import INTERRUPTED_BY, LOG_VARIABLE, SEED_VARIABLE, set_aside
from mlptools.records.reader import read_log


class Step(NamedTuple):
    number: int  # from 1
    log: str
    state: str  # "kept" from an earlier start, "starting" or "ended"
    seed: int | None = None


def result_files(folder: str, runs: int) -> list[str]:
    return [os.path.join(folder, f"result_{index}.txt") for index in range(runs)]


def is_finished(log: str) -> bool:
    """It ended by its own choice. One that missed the target counts: repeating it would be picking results."""
    try:
        return any(record.key == "run_stop" and not record.meta(INTERRUPTED_BY) for record in read_log(log))
    except CheckError:
        return False


def run_series(folder: str, runs: int, launch: Callable[[Mapping[str, str]], None]) -> Iterator[Step]:
    """`launch` does one run with the given variables. Nothing in the folder is overwritten."""
    with _alone_in(folder):
        for number, log in enumerate(result_files(folder, runs), 1):
            if is_finished(log):
                yield Step(number, log, "kept")
                continue
            _move_unfinished(log)
            seed = draw_seed()
            yield Step(number, log, "starting", seed)
            try:
                launch({LOG_VARIABLE: os.path.abspath(log), SEED_VARIABLE: str(seed)})
            except BaseException:
                if not is_finished(log):  # the job may have failed only after run_stop, in its clean-up
                    _move_unfinished(log)
                raise
            if not os.path.exists(log):
                raise LaunchError(f"the command ended without writing {log}; it must log to ${LOG_VARIABLE}")
            yield Step(number, log, "ended", seed)


def _move_unfinished(log: str) -> None:
    if os.path.lexists(log):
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
