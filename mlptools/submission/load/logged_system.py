"""The system description that a job script prints into its log, on a :::SYSJSON line."""

import itertools
import json
import re
from typing import Any

from mlptools.errors import CheckError
from mlptools.records.reader import read_blocks

_MARK = b":::SYSJSON"
_LONGEST_LINE = 2**16
_PLACEHOLDER = re.compile(r"UNKNOWN(_\w+)?|\w*PLACEHOLDER\w*|TODO|TBD|FIXME|\$\{?\w+\}?|<[^<>]*>|", re.IGNORECASE)


class SystemWatcher:
    """Looks through a log's blocks for the first readable :::SYSJSON line."""

    def __init__(self) -> None:
        self.answers: dict[str, Any] | None = None  # without blanks and placeholders
        self.fault = "it has no :::SYSJSON line"  # why there are none
        self._unfinished = b""

    def feed(self, block: bytes) -> None:
        """Take the next block of the log. A last line counts once a newline has been fed."""
        if self.answers is None:
            text = self._unfinished + block
            self._unfinished = text[text.rfind(b"\n") + 1 :][-_LONGEST_LINE:]
            mark = text.find(_MARK)
            while mark >= 0 and (end := text.find(b"\n", mark)) >= 0:
                self._read(text[mark + len(_MARK) : end])
                mark = text.find(_MARK, end) if self.answers is None else -1

    def _read(self, text: bytes) -> None:
        try:
            # A shell's trace prints the line in quotes before the line itself.
            described, _ = json.JSONDecoder().raw_decode(text.decode("utf-8").lstrip())
            if isinstance(described, dict):
                self.answers = _answers(described)
            else:
                self.fault = "its :::SYSJSON line is not a JSON object"
        except (ValueError, RecursionError) as error:
            self.fault = f"its :::SYSJSON line is not valid JSON in UTF-8 ({error})"


def logged_system(log: str) -> dict[str, Any]:
    """Return the answers on a log's first readable :::SYSJSON line. Raise CheckError if it has none."""
    watcher = SystemWatcher()
    try:
        for number, block in enumerate(itertools.chain(read_blocks(log), [b"\n"])):
            if number == 0 and block.startswith((b"\xff\xfe", b"\xfe\xff")):
                raise CheckError("it is UTF-16; save it as UTF-8")
            watcher.feed(block)
            if watcher.answers is not None:
                return watcher.answers
    except CheckError as error:
        watcher.fault = str(error)
    raise CheckError(f"{log}: {watcher.fault}")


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
