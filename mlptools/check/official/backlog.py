"""Records that wait for rules which are not known yet."""

import marshal
import zlib
from collections.abc import Iterator

from msgspec import structs

from mlptools.records.record import Record

_MOST_UNPACKED = 20_000


class Backlog:
    """All but the latest are kept compressed, in a small fraction of the memory."""

    def __init__(self) -> None:
        self._packed: list[bytes] = []
        self._latest: list[Record] = []

    def add(self, records: list[Record]) -> None:
        self._latest += records
        if len(self._latest) > _MOST_UNPACKED:
            self._packed.append(zlib.compress(marshal.dumps(list(map(structs.astuple, self._latest))), 1))
            self._latest = []

    def batches(self) -> Iterator[list[Record]]:
        for packed in self._packed:
            yield [Record(*fields) for fields in marshal.loads(zlib.decompress(packed))]
        yield self._latest

    def __iter__(self) -> Iterator[Record]:
        for batch in self.batches():
            yield from batch
