"""Decode the text after a token exactly as the official parser does, and name what is wrong with it."""

import contextlib
import json
import re
from typing import Any

import msgspec

from mlptools.errors import CheckError
from mlptools.records.record import MAX_RECORD_BYTES, Flaw, Record
from mlptools.text import clip, listing, show

MAX_NESTING = 200

_TAIL_BYTES = 100
_FIELDS = ("time_ms", "key", "value", "metadata")
_KEY = rb"""["']key["']\s*:\s*["']([^"']{1,200})["']"""
_QUOTED = rb"""\{(?:(\\+")|"")\w"""
_RUNTIME_LINE = rb"(?m)^\d{4}-\d\d-\d\dT\S+ (std...) ([PF]) (.*)"  # of containerd and CRI-O; F marks the final part
_LEGACY_RECORD = r" ([\d.]+) ([A-Za-z0-9_]+) ?:\s+(.+)$"

decode_fast = msgspec.json.Decoder(Record).decode


def decode(body: bytes, line: int, following: bytes, encoding: str) -> Record | Flaw:
    """Return the record in `body`, or its flaw. `following` is the output after the line.

    This is the slow path, for whatever `decode_fast` refuses.
    """
    text = body.decode(encoding, "replace").rstrip()
    try:
        fields = json.loads(text)
    except ValueError as error:
        return _syntax_flaw(text, error, body, line, following)
    if not isinstance(fields, dict):
        detail = f"the record is {show(fields)}, not a JSON object"
        return Flaw("shape", line, detail, raw=body, crashes=fields is not None)

    # A key that is not a string matches no rule, and neither does its text.
    key = _key_text(fields["key"]) if "key" in fields else None
    subject = _subject(key)
    try:
        time_ms = float(fields.get("time_ms", 0))
    except (ValueError, TypeError, OverflowError) as error:
        detail = f"time_ms of {subject} is {show(fields['time_ms'])}, not a time"
        return Flaw("shape", line, detail, key, body, crashes=not isinstance(error, ValueError))
    missing = [name for name in _FIELDS if name not in fields]
    if missing or key is None:
        return Flaw("shape", line, f"{subject} has no {listing(missing, 'or')} field", key, body, True)
    labels = fields.get("event_type"), fields.get("namespace")
    return Record(key, fields["value"], fields["metadata"], time_ms, *labels, line=line, raw=body)


def decode_legacy(body: bytes, line: int, encoding: str) -> Record | Flaw:
    """Return the record, or its flaw, in round 0.6's format: `:::MLL seconds key: JSON`."""
    match = re.match(_LEGACY_RECORD, body.decode(encoding, "replace").rstrip())
    if match is None:
        return Flaw("syntax", line, "the record is not in round 0.6's format, ':::MLL seconds key: JSON'")
    seconds, key, text = match.groups()
    try:
        time_ms, fields = float(seconds) * 1000, json.loads(text)
    except ValueError as error:
        return Flaw("syntax", line, f"the {clip(key)} record cannot be read: {clip(str(error))}", key)
    if not isinstance(fields, dict) or "value" not in fields:
        return Flaw("dropped", line, "it has no value field, so the official checker skips it", key)
    return Record(key, fields["value"], fields.get("metadata", {}), time_ms, line=line, raw=body)


def without_long_tail(body: bytes, line: int) -> bytes:
    """Shorten the other output behind an overlong line's record; refuse a record that is itself so long."""
    refuse_deep_nesting(body, line)
    try:
        end = json.JSONDecoder().raw_decode(body[:MAX_RECORD_BYTES].decode("latin-1"))[1]
    except ValueError:
        raise CheckError(f"the record on line {line} is longer than the limit, {MAX_RECORD_BYTES >> 20} MiB") from None
    tail = body[end:].lstrip()
    return body[:end] + (tail[:_TAIL_BYTES] + tail[-_TAIL_BYTES:])


def guess_key(text: bytes) -> str | None:
    """Return the key in the text of a record that cannot be decoded, if one can be seen."""
    match = re.search(_KEY, text)
    return match[1].decode("latin-1") if match else None


def refuse_deep_nesting(body: bytes, line: int) -> None:
    """Raise CheckError if a record is nested so deeply that decoding it could exhaust the stack."""
    if body.count(b"[") + body.count(b"{") <= MAX_NESTING:
        return
    outside_strings = b"".join(body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    depth = 0
    for bracket in re.finditer(rb"[][{}]", outside_strings):
        depth += 1 if bracket[0] in b"[{" else -1
        if depth <= 0:
            return  # the rest is other output
        if depth > MAX_NESTING:
            raise CheckError(f"the record on line {line} is nested deeper than the limit, {MAX_NESTING} levels")


def _subject(key: str | None) -> str:
    return f"the {clip(key)} record" if key else "the record"


def _key_text(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key)


def _syntax_flaw(text: str, error: ValueError, body: bytes, line: int, following: bytes) -> Flaw:
    if quoted := re.match(_QUOTED, body):
        holder = "a JSON string, as a container runtime or a log service" if quoted[1] else "a cell, as a CSV export"
        return Flaw("wrapped", line, f"the record is wrapped in {holder} stores it", raw=body)
    if whole := _joined_parts(body, following):
        key = guess_key(whole)
        return Flaw("chunked", line, f"the container runtime has split {_subject(key)} over several lines", key, body)
    key = guess_key(body) or guess_key(body + following.replace(b"\n", b"").replace(b"\r", b""))
    subject = _subject(key)
    if not isinstance(error, json.JSONDecodeError):
        return Flaw("syntax", line, f"{subject} cannot be read: {clip(str(error))}", key, body)
    if error.msg == "Extra data":
        return Flaw("trailing", line, f"other output follows {subject}: {show(text[error.pos :])}", key, body)
    if re.search(rb'"lineno"|\}\}\s*$', following, re.MULTILINE) or following.strip() == b"}":
        return Flaw("split", line, f"{subject} is split over several lines", key, body)
    if error.pos >= len(text) or error.msg.startswith("Unterminated"):
        return Flaw("cut", line, f"{subject} is cut short", key, body)
    detail = f"{subject} is not valid JSON from {show(text[error.pos : error.pos + 30])} on"
    return Flaw("syntax", line, detail, key, body)


def _joined_parts(body: bytes, following: bytes) -> bytes | None:
    """Return a whole record if a container runtime has stored the rest of it on the following lines."""
    by_stream: dict[bytes, bytes] = {}
    for stream, mark, part in re.findall(_RUNTIME_LINE, following):
        by_stream[stream] = by_stream.get(stream, body) + part
        with contextlib.suppress(ValueError, RecursionError):
            if mark == b"F" and json.loads(by_stream[stream].decode("latin-1")):
                return by_stream[stream]
    return None
