"""The system description that a job script prints into its log, on a :::SYSJSON line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mlptools.errors import CheckError
from mlptools.records.reader import read_blocks

_MARK = b":::SYSJSON"
_LONGEST_LINE = 2**16
_PLACEHOLDER = re.compile(r"UNKNOWN(_\w+)?|\w*PLACEHOLDER\w*|TODO|TBD|FIXME|\$\{?\w+\}?|<[^<>]*>|", re.IGNORECASE)


def logged_system(log: str) -> dict[str, Any]:
    """Return the answers on a log's first readable :::SYSJSON line, which leaves out blanks and placeholders."""
    fault = "it has no :::SYSJSON line"
    try:
        for text in _marked_lines(log):
            try:
                # A shell's trace prints the line in quotes before the line itself.
                described, _ = json.JSONDecoder().raw_decode(text.decode("utf-8").lstrip())
                if isinstance(described, dict):
                    return _answers(described)
                fault = "its :::SYSJSON line is not a JSON object"
            except (ValueError, RecursionError) as error:
                fault = f"its :::SYSJSON line is not valid JSON in UTF-8 ({error})"
    except CheckError as error:
        fault = str(error)
    raise CheckError(f"{log}: {fault}")


def _marked_lines(log: str) -> Iterator[bytes]:
    """Yield what follows each mark on its line."""
    unfinished = b""
    for block in read_blocks(log):
        if block.startswith((b"\xff\xfe", b"\xfe\xff")) and not unfinished:
            raise CheckError("it is UTF-16; save it as UTF-8")
        whole, _, rest = (unfinished + block).rpartition(b"\n")
        yield from re.findall(_MARK + b"(.*)", whole)
        unfinished = rest[-_LONGEST_LINE:]
    yield from re.findall(_MARK + b"(.*)", unfinished)


def _answers(described: dict[str, Any]) -> dict[str, Any]:
    answers: dict[str, Any] = {}
    for field, value in described.items():
        if isinstance(value, dict):
            value = _answers(value)
        elif value is not None and not isinstance(value, list):
            value = str(value).strip()  # the official checker crashes on a count that is not in quotes
        if value and not (isinstance(value, str) and _PLACEHOLDER.fullmatch(value)):
            answers[field] = value
    return answers
