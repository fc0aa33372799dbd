"""What a log says that a repeated run must say again: all but times, speeds and places."""

import json
import re
from typing import Any, NamedTuple

from mlptools.records.keys import DATA_SET_KEYS, INTERRUPTED_BY, JOB_SCRIPT_KEYS, RESUMED
from mlptools.records.reader import StrPath, read_log
from mlptools.records.record import Record

_VARYING = re.compile(
    r"""(^|_)(
        [a-z]*times?|timestamp|timing|date|clock|duration|elapsed|eta|latency|[mun]s|secs?|seconds?|minutes|hours
        |throughput|speed|[fiqstw]ps|[gtp]?flops|mfu|bandwidth|mem|memory|power|energy|utili[sz]ation
        |host|hostname|pid|job|uuid|dir|path|file|lineno
    )(_|$)|_s$""",
    re.VERBOSE,
)


class Logged(NamedTuple):
    """One record, and what in its value and its metadata should repeat."""

    record: Record
    steady: dict[str, Any]
    is_result: bool  # training has produced it, unlike a setting

    @property
    def text(self) -> str:
        return spelled(self.steady)


class LoggedValues:
    """A log's records by key, and its seed."""

    def __init__(self, path: StrPath) -> None:
        self.by_key: dict[str, list[Logged]] = {}
        self.is_resumed = False
        self.seed_record: Record | None = None
        is_initialising = False
        for record in read_log(path):
            is_initialising = record.key == "init_start" or (is_initialising and record.key != "run_start")
            self.is_resumed |= record.key == RESUMED
            if record.key == "seed" and (self.seed_record is None or self.is_resumed):  # some log one for each rank
                self.seed_record = record
            if _should_repeat(record):
                self._add(record, is_initialising)

    @property
    def conditions(self) -> dict[str, Any]:
        """The metadata of the seed."""
        metadata = self.seed_record.metadata if self.seed_record else None
        return metadata if isinstance(metadata, dict) else {}

    def _add(self, record: Record, is_initialising: bool) -> None:
        value = _steady(record.value)
        fields = record.metadata if isinstance(record.metadata, dict) and record.key != "seed" else {}
        numbers = {
            name: each for name, each in _steady(fields).items() if name == "status" or not isinstance(each, str)
        }
        if value == {} and record.value:
            return  # it held only times, and may be logged by the clock
        is_setting = is_initialising or names_a_seed(record.key) or record.key in (*DATA_SET_KEYS, RESUMED)
        steady = {"value": value, "metadata": numbers}
        self.by_key.setdefault(record.key, []).append(Logged(record, steady, value is not None and not is_setting))


def spelled(value: Any) -> str:
    """Return a text that is equal for equal values, and so for two NaNs too."""
    return json.dumps(value, sort_keys=True)


def names_a_seed(key: str) -> bool:
    """Tell whether a key holds a seed, which differs with the seed even in a job that ignores it."""
    return "seed" in key.lower()


def _should_repeat(record: Record) -> bool:
    is_of_job = record.key.startswith(("submission_", *JOB_SCRIPT_KEYS))
    return not (is_of_job or _varies(record.key) or record.meta(INTERRUPTED_BY))


def _varies(name: str) -> bool:
    words = re.sub(r"[^a-z]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name).lower())
    return bool(_VARYING.search(words.strip("_")))


def _steady(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _steady(each) for name, each in value.items() if not _varies(name)}
    return list(map(_steady, value)) if isinstance(value, list) else value
