"""What a log says that a repeated run must say again: all but times, speeds and places."""

import json
import re
from typing import Any, NamedTuple

from mlptools.records.keys import DATA_SET_KEYS, INTERRUPTED_BY, JOB_SCRIPT_KEYS, PROGRESS_UNITS, RESUMED
from mlptools.records.reader import StrPath, read_log
from mlptools.records.record import TRACKED_STATS, Record

_VARYING = re.compile(
    r"""(^|_)(
        [a-z]*times?|timestamp|timing|date|clock|duration|elapsed|eta|latency|[mun]s|secs?|seconds?|minutes|hours
        |throughput|speed|[fiqstw]ps|[gtp]?flops|mfu|bandwidth|mem|memory|power|energy|utili[sz]ation
        |host|hostname|pid|job|uuid|dir|path|file|lineno
    )(_|$)|_s$""",
    re.VERBOSE,
)
# tracked_stats holds timers under any name, so only the fields that are known to be no timers count.
_TRACKED_RESULT = re.compile(
    r"loss|(^|_)(acc|accuracy|error|perplexity|ppl|auc|score|reward|norm|lr|learning_rate)(_|$)"
)
_SETTING = re.compile(r"(^|_)opt_|batch_size|accumulation|parallelism")  # which some jobs log on the clock


class Logged(NamedTuple):
    """One record, and what in its value and its metadata should repeat."""

    record: Record
    steady: dict[str, Any]
    is_result: bool  # training has produced it, unlike a setting

    @property
    def text(self) -> str:
        return spelled(self.steady)


class LoggedValues:
    """A log's records by key, and its seed. Without a run_start, its settings end at `first_step_ms`."""

    def __init__(self, path: StrPath, first_step_ms: int | None = None) -> None:
        self.by_key: dict[str, list[Logged]] = {}
        self.is_resumed = False
        self.seed_record: Record | None = None
        is_initialising = False
        for record in read_log(path):
            is_initialising = record.key == "init_start" or (is_initialising and record.key != "run_start")
            if record.key == "run_start" and "run_start" not in self.by_key:
                self._end_set_up()
                first_step_ms = None
            self.is_resumed |= record.key == RESUMED
            if record.key == "seed" and (self.seed_record is None or self.is_resumed):  # some log one for each rank
                self.seed_record = record
            if _should_repeat(record):
                self._add(record, is_initialising or record.time_ms < (first_step_ms or 0))

    @property
    def conditions(self) -> dict[str, Any]:
        """The metadata of the seed."""
        metadata = self.seed_record.metadata if self.seed_record else None
        return metadata if isinstance(metadata, dict) else {}

    @property
    def seeds(self) -> set[str]:
        """The logged seeds, as text. Some jobs log one for each rank."""
        return {str(each.record.value) for each in self.by_key.get("seed", ())}

    @property
    def results(self) -> int:
        """The number of records that training has produced."""
        return sum(each.is_result for logged in self.by_key.values() for each in logged)

    def results_by_progress(self) -> dict[str, list[Logged]]:
        """Return the results' values, by their key and by how far training had come."""
        found: dict[str, list[Logged]] = {}
        for each in (each for logged in self.by_key.values() for each in logged if each.is_result):
            samples = each.record.meta("samples_count")
            progress = [each.record.meta(name) for name in (*PROGRESS_UNITS, "step")] if samples is None else samples
            own = each._replace(steady={"value": each.steady["value"]})
            found.setdefault(spelled([each.record.key, progress]), []).append(own)
        return found

    def _end_set_up(self) -> None:
        """Take all that came before run_start for settings, and forget the statistics of the warm-up."""
        self.by_key.pop(TRACKED_STATS, None)
        self.by_key = {key: [each._replace(is_result=False) for each in own] for key, own in self.by_key.items()}

    def _add(self, record: Record, is_initialising: bool) -> None:
        value = _steady(record.value)
        if record.key == TRACKED_STATS and isinstance(value, dict):
            value = {name: each for name, each in value.items() if _TRACKED_RESULT.search(_words(name))}
        fields = record.metadata if isinstance(record.metadata, dict) and record.key != "seed" else {}
        numbers = {
            name: each for name, each in _steady(fields).items() if name == "status" or not isinstance(each, str)
        }
        if value == {} and record.value:
            return  # it held only times, and may be logged by the clock
        is_setting = is_initialising or _names_a_setting(record.key)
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


def _names_a_setting(key: str) -> bool:
    return names_a_seed(key) or key in (*DATA_SET_KEYS, RESUMED) or bool(_SETTING.search(key))


def _varies(name: str) -> bool:
    return bool(_VARYING.search(_words(name)))


def _words(name: str) -> str:
    return re.sub(r"[^a-z]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name).lower()).strip("_")


def _steady(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _steady(each) for name, each in value.items() if not _varies(name)}
    return list(map(_steady, value)) if isinstance(value, list) else value
