"""Find in COMPLIANCE_FILE the whole copy of a record that was damaged in the job's output."""

import collections
import os
import re
from collections.abc import Callable, Iterable

from mlptools.records.follow import Tail
from mlptools.series.split_output import OutputSplitter, RecordLine

_THROUGH_TIME = re.compile(rb'.{0,200}?"time_ms": ?\d+,')
_SRUN_CUT = re.compile(rb"\n *\d+: ")
_WORD = re.compile(rb'[^\s",:{}\[\]]+')
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')


class FiledCopies:
    """The last records of a growing COMPLIANCE_FILE.

    A script's redaction can damage a record too, so a copy is given only if the job has printed what it says.
    """

    def __init__(self, path: str) -> None:
        self.bytes_read = 0
        self._tail, self._splitter = Tail(path), OutputSplitter()
        self._bodies: collections.deque[bytes] = collections.deque(maxlen=1000)

    def catch_up(self) -> None:
        while block := self._tail.read():
            self.bytes_read += len(block)
            parts = self._splitter.feed(block)
            self._bodies.extend(part.body for part in parts if isinstance(part, RecordLine) and part.is_whole)

    def close(self) -> None:
        self._tail.close()

    def whole_copy(
        self, torn: bytes, after: bytes, before: Iterable[bytes] | None, is_printed: Callable[[bytes], object]
    ) -> bytes | None:
        """Return the copy whose rest comes `after` the tear.

        With the lines `before` it, also take a copy of the same time whose words have all been printed.
        """
        start = match[0] if (match := _THROUGH_TIME.match(torn)) else b""
        copies = (body for body in self._bodies if body.startswith(start) and not is_printed(body))
        rests = {body: body[len(os.path.commonprefix([body, torn])) :] for body in copies}  # noqa: RUF071
        nearest_first, after = sorted(rests, key=lambda body: len(rests[body]) - len(body)), _SRUN_CUT.sub(b"", after)
        found = [body for body in nearest_first if rests[body] in torn + after]
        if not found and start and before is not None:
            words = set(_WORD.findall(b" ".join([*before, torn, after])))
            found = [body for body in nearest_first[:1] if words.issuperset(_words_to_vouch_for(body, torn))]
        return found[0] if found else None


def _words_to_vouch_for(body: bytes, torn: bytes) -> list[bytes]:
    """Return a copy's words and numbers. A line that was merely cut short may get its numbers back."""
    return _WORD.findall(b" ".join(_STRING.findall(body)) if body.startswith(torn) else body)
