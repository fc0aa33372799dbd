"""Records that wait for rules which are not known yet."""

import itertools
import marshal
import zlib
from collections.abc import Iterator

from msgspec import structs

from mlptools.records.record import Record

_MOST_UNPACKED_BYTES = 2 * 2**20


class Backlog:
    """Holds records in their order. All but the latest are compressed, to a small fraction of their memory."""

    def __init__(self) -> None:
        self._packed: list[bytes] = []
        self._latest: list[Record] = []
        self._latest_bytes = 0

    def add(self, records: list[Record]) -> None:
        self._latest += records
        self._latest_bytes += sum([len(record.raw) for record in records])
        if self._latest_bytes > _MOST_UNPACKED_BYTES:
            self._packed.append(zlib.compress(marshal.dumps(list(map(structs.astuple, self._latest))), 1))
            self._latest, self._latest_bytes = [], 0

    def batches(self) -> Iterator[list[Record]]:
        for packed in self._packed:
            yield [Record(*fields) for fields in marshal.loads(zlib.decompress(packed))]
        yield self._latest

    def __iter__(self) -> Iterator[Record]:
        return itertools.chain.from_iterable(self.batches())
