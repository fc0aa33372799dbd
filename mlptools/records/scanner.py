"""Find the records in a stream of bytes, keeping none of the other output."""

import re

import msgspec

from mlptools.records.abridge import LONG_RECORD_BYTES
from mlptools.records.decode import (
    MAX_NESTING,
    decode,
    decode_fast,
    decode_legacy,
    guess_key,
    refuse_deep_nesting,
    without_long_tail,
)
from mlptools.records.deferred import decode_outline, with_deferred
from mlptools.records.record import LEGACY_TOKEN, MAX_RECORD_BYTES, TOKEN, TRACKED_STATS, Batch, Flaw, Record

_DROPPED = b"Failed to encode: ["
_DROPPED_KEY = rb"'(?:POINT_IN_TIME|INTERVAL_START|INTERVAL_END)', '([^']{1,200})'"
_CONTEXT_BYTES = 4096
_RETURN, _NEWLINE = b"\r\n"  # as numbers, they are searched for several times more quickly


class Scanner:
    """Finds the records in blocks of a log. An unfinished line waits for the next block, or for `close`.

    It sees what the official parser sees: a carriage return ends a record, and only the last token of
    a line counts. `legacy` chooses round 0.6's format; None lets the first records decide. With `defers`,
    a batch leaves most of its tracked_stats records undecoded.
    """

    def __init__(self, legacy: bool | None = None, encoding: str = "latin-1", defers: bool = False) -> None:
        self.legacy = legacy
        self.head = b""  # the first bytes, which tell what a file without records is
        self.saw_other_format = False
        self._encoding, self._defers = encoding, defers
        self._line = 1
        self._unfinished = b""
        self._returns_end_lines: bool | None = None

    def feed(self, block: bytes) -> Batch:
        """Return the records and flaws of the lines that this block completes."""
        if len(self.head) < _CONTEXT_BYTES:
            self.head += block[:_CONTEXT_BYTES]
        data = self._unfinished + block
        last_newline = data.rfind(b"\n")
        end = max(last_newline, data.rfind(b"\r", last_newline + 1)) + 1
        batch = self._scan(data[:end])
        self._keep(data[end:])
        return batch

    def unfinished_records(self) -> list[Record]:
        """Return the records that `close` would give if nothing more came, and leave the scanner as it is."""
        scanner = Scanner(self.legacy, self._encoding)
        scanner._unfinished = self._unfinished
        return scanner.close().records

    def close(self) -> Batch:
        """Return the records and flaws of a last line that has no newline."""
        last_line, self._unfinished = self._unfinished, b""
        return self._scan(last_line + b"\n")

    def _keep(self, unfinished: bytes) -> None:
        if len(unfinished) > _CONTEXT_BYTES:
            start = unfinished.find(LEGACY_TOKEN if self.legacy else TOKEN)
            unfinished = unfinished[start:] if start >= 0 else unfinished[-_CONTEXT_BYTES:]
        if len(unfinished) > MAX_RECORD_BYTES:
            before, token, body = unfinished.rpartition(TOKEN)
            unfinished = before[:_CONTEXT_BYTES] + token + without_long_tail(body, self._line)
        self._unfinished = unfinished

    def _scan(self, text: bytes) -> Batch:
        if self.legacy is None and LEGACY_TOKEN in text:
            if TOKEN in text:
                self.legacy = False
            elif re.search(rb":::MLL [\d.]+ \w+ ?:", text):
                self.legacy = True
        text = self._with_countable_lines(text)
        batch = Batch([], self._dropped_by_mllog(text) if _DROPPED in text else [])
        before_first, *parts = text.split(LEGACY_TOKEN if self.legacy else TOKEN)
        if not parts and LEGACY_TOKEN + b" " in text:
            self.saw_other_format = True

        # This loop runs once per record of every log, so it calls as little as it can.
        line = self._line + before_first.count(b"\n")
        has_returns, is_ascii, is_current = _RETURN in text, text.isascii(), not self.legacy
        keep, defer, defers, follows_stats = batch.records.append, batch.deferred.append, self._defers, False
        for part in parts:
            body, newline, following = part.partition(b"\n")
            if has_returns and _RETURN in body:
                body = body.partition(b"\r")[0]
            elif not newline:
                detail = "another record follows it on the same line, and the official checker reads only the last"
                batch.flaws.append(Flaw("overwritten", line, detail, guess_key(body)))
                continue
            if len(body) > 2 * MAX_NESTING:
                body = without_long_tail(body, line) if len(body) > MAX_RECORD_BYTES else body
                refuse_deep_nesting(body, line)
                follows_stats &= len(body) <= LONG_RECORD_BYTES  # it may hold more digits than Python reads
            try:
                if not (is_current and (is_ascii or body.isascii())):
                    self._decode_carefully(body, line, following, batch)
                elif follows_stats and decode_outline(body).key == TRACKED_STATS:
                    defer((line, body))
                else:
                    record = decode_fast(body)
                    record.line, record.raw = line, body
                    keep(record)
                    follows_stats = defers and record.key == TRACKED_STATS  # they come in long rows
            except (msgspec.DecodeError, ValueError):
                self._decode_carefully(body, line, following, batch)
            if newline:
                line += 1 + following.count(b"\n") if _NEWLINE in following else 1
        self._line = line
        if batch.deferred and batch.deferred[-1][0] > batch.records[-1].line:
            batch.records += with_deferred([], [batch.deferred.pop()])
        return batch

    def _with_countable_lines(self, text: bytes) -> bytes:
        """Turn carriage returns into newlines if the file has no other line ends. Otherwise lines are as for grep."""
        if self._returns_end_lines is None and text:
            self._returns_end_lines = b"\n" not in text and b"}\r:::MLL" in text
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if self._returns_end_lines else text

    def _decode_carefully(self, body: bytes, line: int, following: bytes, batch: Batch) -> None:
        if self.legacy:
            found = decode_legacy(body, line, self._encoding)
        else:
            found = decode(body, line, following[:_CONTEXT_BYTES], self._encoding)
        if isinstance(found, Record):
            batch.records.append(found)
        else:
            batch.flaws.append(found)

    def _dropped_by_mllog(self, text: bytes) -> list[Flaw]:
        before_first, *parts = text.split(_DROPPED)
        line = self._line + before_first.count(b"\n")
        flaws = []
        for part in parts:
            if match := re.search(_DROPPED_KEY, part[:_CONTEXT_BYTES].partition(b"\n")[0]):
                detail = f"mllog dropped it on line {line}, unable to encode it"
                flaws.append(Flaw("dropped", line, detail, match[1].decode("latin-1")))
            line += part.count(b"\n")
        return flaws
