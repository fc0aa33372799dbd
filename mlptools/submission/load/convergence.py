"""Where a run converged, as the official RCP check reads it: by words anywhere in a record's text."""

import json
import re
from collections import defaultdict
from typing import Any

from msgspec import Struct, structs

from mlptools.records.record import Batch, Record
from mlptools.spec.benchmarks import benchmark_named
from mlptools.spec.rounds import Round
from mlptools.spec.upstream import rcp_tables
from mlptools.text import clip, is_number

# Each word is found from its underscore, as a search that begins with one fixed character is four times quicker.
_WORDS = re.compile(
    rb"""_(?: batch_size(?<=global_batch_size) | benchmark(?<=submission_benchmark) | error(?<=eval_error)
            | accuracy(?<=eval_accuracy) | samples(?<=train_samples) | stop(?<=run_stop) )""",
    re.VERBOSE,
)
_MOST_WAITING = 10_000


class Convergence(Struct, gc=False):
    point: float | None = None  # None: the run did not converge
    batch_size: Any = None
    benchmark: Any = None
    crash: str | None = None  # why the official check would raise on this log
    batch_size_key: str | None = None  # the key that supplied it, when that is not global_batch_size


class ConvergenceReader:
    def __init__(self, bert_train_samples: bool) -> None:
        self._by_train_samples = bert_train_samples
        self._lines: list[tuple[int, bytes, Record | None]] = []  # until `read`, which needs to know the round
        self._found = Convergence()
        self._latest: Any = None
        self._scores_by_step: defaultdict[Any, dict[str, float]] = defaultdict(dict)

    @property
    def is_full(self) -> bool:
        return len(self._lines) > _MOST_WAITING

    def add(self, batch: Batch) -> None:
        mentions = _WORDS.search
        self._lines += [(record.line, record.raw, record) for record in batch.records if mentions(record.raw)]
        if mentions(b"".join([raw for _, raw in batch.deferred])):
            self._lines += [(line, raw, None) for line, raw in batch.deferred if mentions(raw)]
        self._lines += [(flaw.line, flaw.raw, None) for flaw in batch.flaws if mentions(flaw.raw)]

    def read(self, ruleset: Round) -> Convergence:
        """Return the convergence so far, going on past any record that would crash the official check."""
        found, lines, self._lines = self._found, self._lines, []
        for line, raw, decoded in sorted(lines, key=lambda each: each[0]):
            try:
                self._read_record(raw.decode("latin-1").strip(), None if ruleset.is_legacy else decoded, ruleset, found)
            except ValueError:
                found.crash = found.crash or f"line {line} cannot be read"
            except (LookupError, TypeError, OverflowError) as error:
                lack = f"has no {clip(str(error.args[0]))}" if type(error) is KeyError else "has an unusable value"
                found.crash = found.crash or f"the record on line {line} {lack}"
        return found

    def _read_record(self, text: str, decoded: Record | None, ruleset: Round, found: Convergence) -> None:
        def fields() -> Any:
            return structs.asdict(decoded) if decoded else json.loads(text)

        is_evaluation = "eval_error" in text or "eval_accuracy" in text
        if "global_batch_size" in text:
            record = fields()
            if record["value"] != found.batch_size:
                found.batch_size_key = None if record.get("key") == "global_batch_size" else str(record.get("key"))
            found.batch_size = record["value"]
        if "submission_benchmark" in text:
            found.benchmark = fields()["value"]
            self._by_train_samples &= benchmark_named(str(found.benchmark)).may_count_train_samples

        if is_evaluation and benchmark_named(str(found.benchmark)).fid_and_clip_target:
            record = fields()
            step = record["metadata"][ruleset.checkpoint_field]
            self._scores_by_step[step][record["metadata"]["metric"]] = record["value"]
        elif found.benchmark in rcp_tables().counted_in_samples and is_evaluation:
            self._latest = fields()["metadata"]["samples_count"]
        elif is_evaluation and not self._by_train_samples:
            self._latest = round(fields()["metadata"]["epoch_num"], 3)
        elif "train_samples" in text and self._by_train_samples:
            self._latest = fields()["value"]

        if "run_stop" in text and (record := fields())["key"] == "run_stop":
            found.point = None
            if record["metadata"]["status"] == "success":
                found.point = self._point(found.benchmark)

    def _point(self, benchmark: Any) -> float:
        point = self._latest
        if target := benchmark_named(str(benchmark)).fid_and_clip_target:
            most_fid, least_clip = target
            scores = self._scores_by_step.items()
            point = min(
                (step for step, each in scores if each["FID"] <= most_fid and each["CLIP"] >= least_clip), default=None
            )
        if point is None:
            raise KeyError("evaluation before it")
        if not is_number(point):
            raise TypeError
        return point
