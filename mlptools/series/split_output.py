"""Separate one stream of a job's output into its records and its other text."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from mlptools.records.record import MAX_RECORD_BYTES, TOKEN

_LONGEST_HELD_TEXT = 2**16  # a progress bar may never end its line
_MOST_PIECES = 256
_SRUN_PIECE_BYTES = 1024
_SRUN_LABEL = re.compile(rb" *\d+: ")
_RANK_LABEL = re.compile(rb"(?: *\d+: )?(?:\[[\w,]+\](?:<std(?:out|err)>)?:? ?)?")  # srun, torchrun, mpirun
_FIRST_FIELD = b'{"namespace": '
_TOKEN_ENDS = b"|".join(TOKEN[cut:] for cut in range(1, len(TOKEN)))
_AFTER_CUT_TOKEN = re.compile(rb"(?m)^( *\d+: )(?:%b)(?=%b)" % (_TOKEN_ENDS, re.escape(_FIRST_FIELD)))
_RECORD_START = TOKEN + b'{"'  # within a value, the quote would be escaped
_NEXT_RECORD = re.compile(TOKEN + rb'(?=\{")')
_validate = msgspec.json.Decoder(msgspec.Raw).decode


class RecordLine(NamedTuple):
    """One record of a job's output, still as text."""

    label: bytes  # what precedes the token, such as a rank's "3: "
    body: bytes  # what follows it
    is_whole: bool = True

    @property
    def channel(self) -> str:
        """It is "echoed" behind other text than a rank's label, as when Python's root logger repeats a record."""
        return "echoed" if self.label and not _RANK_LABEL.fullmatch(self.label) else "printed"


class OutputSplitter:
    """Splits the blocks that it is fed into records and other text. Text comes out in runs of whole lines."""

    def __init__(self) -> None:
        self._unfinished = b""
        self._pieces: dict[bytes, list[bytes]] = {}  # by label: srun -l ends a long line, and labels its rest again

    def feed(self, block: bytes) -> Iterator[bytes | RecordLine]:
        data = self._unfinished + block
        end = data.rfind(b"\n") + 1
        end = data.rfind(b"\r" + _RECORD_START, end) + 1 or end
        if len(data) - end > _LONGEST_HELD_TEXT:
            token = max(data.find(TOKEN, end), data.rfind(_RECORD_START, end))
            if token < 0 or len(data) - token > MAX_RECORD_BYTES:
                end = len(data) - len(TOKEN)
            elif token - end > _LONGEST_HELD_TEXT:
                end = token
        self._unfinished = data[end:]
        return self._sift(data[:end])

    def close(self) -> Iterator[bytes | RecordLine]:
        rest, self._unfinished = self._unfinished, b""
        yield from self._sift(rest + b"\n" if rest else b"")
        for label in list(self._pieces):
            yield from self._give_up(label)

    def _sift(self, text: bytes) -> Iterator[bytes | RecordLine]:
        if _FIRST_FIELD in text:  # srun -l may have ended a line within the token
            text = _AFTER_CUT_TOKEN.sub(rb"\1" + TOKEN, text)
        start = 0
        while start < len(text):
            if not self._pieces:
                if (token := text.find(TOKEN, start)) < 0:
                    yield text[start:]
                    return
                if (line_start := text.rfind(b"\n", start, token) + 1) > start:
                    yield text[start:line_start]
                    start = line_start
            end = text.find(b"\n", start) + 1 or len(text)
            yield from self._line(text[start:end])
            start = end

    def _line(self, line: bytes) -> Iterator[bytes | RecordLine]:
        if self._pieces and (match := _SRUN_LABEL.match(line)) and (label := match[0]) in self._pieces:
            if TOKEN not in line and len(self._pieces[label]) < _MOST_PIECES:
                yield from self._join(label, line[len(label) :].removesuffix(b"\n"))
                return
            yield from self._give_up(label)
        before, token, rest = line.partition(TOKEN)
        if not token:
            yield line
            return
        bodies = _NEXT_RECORD.split(rest)
        for number, body in enumerate(bodies, 1):
            label = before
            if b"\r" in before:  # a progress bar gets a line of its own
                text, _, last = before.rpartition(b"\r")
                text, label = (text, last) if _RANK_LABEL.fullmatch(last) else (before, b"")
                if text:
                    yield text + b"\n"
            length = _json_length(body)
            before = body[length:] if length else b""
            if length:
                yield RecordLine(label, body[:length])
            elif number == len(bodies) and line.endswith(b"\n") and (match := _SRUN_LABEL.match(line)):
                self._pieces[match[0]] = [body.removesuffix(b"\n")]
            else:
                yield RecordLine(label, body.rstrip(), is_whole=False)
        if before.strip():
            yield before

    def _join(self, label: bytes, last: bytes) -> Iterator[bytes | RecordLine]:
        """Give a cut record once it is complete. The lines between its ends are its pieces, or the task's stderr.

        A progress bar is no piece, and a line of full length is one. The short lines all are or all are not:
        if the record can be read both ways, it stays damaged.
        """
        first, *between = self._pieces[label]
        possible = [line for line in between if b"\r" not in line]
        certain = [line for line in possible if len(line) == _SRUN_PIECE_BYTES]
        readings = {b"".join([first, *pieces, last]): pieces for pieces in (possible, certain)}
        whole = [body for body in readings if _json_length(body)]
        if len(whole) != 1:
            self._pieces[label].append(last)
            if whole:
                yield from self._give_up(label)
            return
        del self._pieces[label]
        yield from (label + line + b"\n" for line in between if line not in readings[whole[0]])
        yield from self._line(label + TOKEN + whole[0] + b"\n")

    def _give_up(self, label: bytes) -> Iterator[bytes | RecordLine]:
        """Yield a record that could not be put together as damaged, and the lines held after it as plain text."""
        first, *others = self._pieces.pop(label)
        yield RecordLine(label, first.rstrip(), is_whole=False)
        yield from (label + other + b"\n" for other in others)


def _json_length(text: bytes) -> int:
    """Return the length of the JSON value that the text starts with, or 0."""
    try:
        _validate(text)
        return len(text.rstrip())
    except (msgspec.DecodeError, RecursionError):  # something follows it, or it holds NaN, or it is damaged
        try:
            return json.JSONDecoder().raw_decode(text.decode("latin-1"))[1]
        except (ValueError, RecursionError):
            return 0
