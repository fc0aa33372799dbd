"""Keep a log's records by key, in bounded memory."""

import math
import re
from collections import Counter, defaultdict
from typing import Any

from mlptools.records.abridge import LONG_RECORD_BYTES, abridged
from mlptools.records.deferred import with_deferred
from mlptools.records.keys import CLOCK_KEYS, EVALUATION_KEYS
from mlptools.records.record import TRACKED_STATS, Batch, Flaw, Record, is_plausible
from mlptools.text import is_number

_KEPT_AT_EACH_END = 2000
_MOST_KEYS = 5000
_MOST_FLAWS = 200
_MOST_LONG_BYTES = 2**20  # of long records that are kept whole


class RecordIndex:
    """The records of a log so far. Of a key with very many, it keeps those at each end and the extremes between.

    In `by_key`, tracked_stats has its first record, but may lack later ones until `all` is asked for them.
    """

    def __init__(self) -> None:
        self.by_key: defaultdict[str, list[Record]] = defaultdict(list)
        self.thinned: Counter[str] = Counter()  # records let go from the middle of a key's list
        self.flaws: dict[tuple[str, str | None], Flaw] = {}  # the first of each kind and key
        self.flaw_counts: Counter[str] = Counter()
        self.last_flaws: dict[str | None, Flaw] = {}
        self.has_unreadable = False
        self.has_crashing_flaw = False
        self.last: Record | None = None
        self.date_ms: float | None = None
        self._long_bytes = 0
        self._deferred: list[tuple[int, bytes]] = []

    def add(self, batch: Batch) -> None:
        by_key = self.by_key
        known_keys = len(by_key)
        for record in batch.records:
            by_key[record.key].append(record if len(record.raw) <= LONG_RECORD_BYTES else self._within_bounds(record))
        if batch.records:
            self.last = batch.records[-1]
            if self.date_ms is None:
                self.date_ms = next((each.time_ms for each in batch.records if is_plausible(each.time_ms)), None)
            self._bound(known_keys)
        self._deferred += batch.deferred
        if len(self._deferred) > 3 * _KEPT_AT_EACH_END:
            self.thinned[TRACKED_STATS] += len(self._deferred) - 2 * _KEPT_AT_EACH_END
            del self._deferred[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
        for flaw in batch.flaws:
            self._add_flaw(flaw)

    def all(self, key: str) -> list[Record]:
        """Return a key's records, in the log's order."""
        if self._deferred and key == TRACKED_STATS:
            self.by_key[key], self._deferred = with_deferred(self.by_key[key], self._deferred), []
            self._bound(len(self.by_key))
        return self.by_key.get(key, [])

    def stats_hold(self, pattern: re.Pattern[bytes]) -> bool:
        """Return whether the text of any tracked_stats record matches, without decoding those that were put off."""
        texts = [*(each.raw for each in self.by_key.get(TRACKED_STATS, ())), *(body for _, body in self._deferred)]
        return bool(pattern.search(b"".join(texts)))

    def in_order(self, *keys: str) -> list[Record]:
        """Return the records of several keys together, in the log's order."""
        return sorted((record for key in keys for record in self.all(key)), key=lambda record: record.line)

    def first(self, key: str) -> Record | None:
        records = self.by_key.get(key)
        return records[0] if records else None

    def value(self, key: str) -> Any:
        """Return the value of a key's first record, or None."""
        records = self.by_key.get(key)
        return records[0].value if records else None

    def name(self, key: str) -> str | None:
        """Return the value of a key's first record if it is a string, else None."""
        value = self.value(key)
        return value if isinstance(value, str) else None

    def _within_bounds(self, record: Record) -> Record:
        self._long_bytes += len(record.raw)
        return record if self._long_bytes <= _MOST_LONG_BYTES else abridged(record)

    def _add_flaw(self, flaw: Flaw) -> None:
        self.has_unreadable |= flaw.fails
        self.has_crashing_flaw |= flaw.crashes
        if len(self.flaws) < _MOST_FLAWS or not self.flaw_counts[flaw.kind]:
            self.flaws.setdefault((flaw.kind, flaw.key), flaw)
        if len(self.last_flaws) < _MOST_FLAWS or flaw.key in self.last_flaws:
            self.last_flaws[flaw.key] = flaw
        self.flaw_counts[flaw.kind] += 1

    def _bound(self, known_keys: int) -> None:
        """Drop keys beyond the limit, and thin out the middle of each key's long list of records."""
        if len(self.by_key) > _MOST_KEYS:
            for key in list(self.by_key)[max(known_keys, _MOST_KEYS) :]:
                if key not in CLOCK_KEYS and key not in EVALUATION_KEYS and key != "seed":
                    del self.by_key[key]
        for key, records in self.by_key.items():
            if len(records) > 3 * _KEPT_AT_EACH_END:
                middle = records[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
                notable = _extremes(middle)
                records[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = notable
                self.thinned[key] += len(middle) - len(notable)


def _extremes(records: list[Record]) -> list[Record]:
    """Return the records with the lowest, the highest and the first non-finite value, in the log's order."""
    numbers = [record for record in records if is_number(record.value)]
    finite = [record for record in numbers if math.isfinite(record.value)]
    notable = [record for record in numbers if not math.isfinite(record.value)][:1]
    if finite:
        notable += [pick(finite, key=lambda record: record.value) for pick in (min, max)]
    return sorted({record.line: record for record in notable}.values(), key=lambda record: record.line)
