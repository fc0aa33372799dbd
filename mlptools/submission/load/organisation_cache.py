"""What a result that is named alone needs to know of the rest of its organisation."""

import contextlib
import functools
import os

from msgspec import Struct

from mlptools.errors import CheckError
from mlptools.records.reader import read_log
from mlptools.records.record import is_plausible
from mlptools.submission.load.discover import file_names_in, results_of, walk
from mlptools.text import natural_order


class RoundHints(Struct, frozen=True):
    """An organisation's benchmarks and the date of its latest result, which settle a resubmitted result's round."""

    benchmarks: set[str]
    latest_ms: float | None


class OrganisationCache:
    """Looks through each organisation once in a command, however many of its results the command names."""

    def __init__(self) -> None:
        self.round_hints = functools.cache(_round_hints)
        self.file_names = functools.cache(lambda organisation: file_names_in(walk(organisation)))


def _round_hints(organisation: str, usage: str | None) -> RoundHints:
    folders = results_of(organisation, usage)
    dates = (_date_of(max(folder.logs, key=natural_order)) for folder in folders if folder.logs)
    return RoundHints({folder.name for folder in folders}, max(filter(None, dates), default=None))


def _date_of(log: str) -> float | None:
    with contextlib.suppress(CheckError):
        records = read_log(log) if os.path.isfile(log) else ()
        return next((record.time_ms for record in records if is_plausible(record.time_ms)), None)
    return None
