"""Write a run's result file: the job's whole output, with each record once, however many ways it came."""

import collections
import contextlib
import itertools
import os
import re
import tempfile
import time
from collections.abc import Iterable
from typing import NamedTuple

from mlptools.errors import MlptoolsError
from mlptools.launch.tee_process import RESTART_LINE
from mlptools.records.follow import Tail
from mlptools.records.keys import AFTER_INIT_KEYS
from mlptools.records.reader import BLOCK_BYTES
from mlptools.records.record import TOKEN
from mlptools.series.result_file import ResultFile
from mlptools.series.set_aside import set_run_aside
from mlptools.series.side_files import records_file, remove_once_settled
from mlptools.series.split_output import OutputSplitter, RecordLine

_WAIT_FOR_PRINT_SECONDS = 0.5
_WAIT_FOR_USUAL_PRINT_SECONDS = 30.0  # while the job prints all that it files
_MOST_WAITING = 10_000
_REMEMBERED_COUNTS = 2**18
_TORN = b"(torn copy of a record) "
_TIME = re.compile(rb'"time_ms": ?(\d{1,20})')
_BYTES_THROUGH_TIME = len(b'{"namespace": "", "time_ms": 1700000000000,')
_KEY_OF_A_RUN = re.compile(rf'"key": ?"({"|".join((*AFTER_INIT_KEYS, "seed"))})"'.encode())


def _time_of(line: RecordLine) -> int:
    return int(match[1]) if (match := _TIME.search(line.body)) else 0


class _RecentCounts:
    """Counts how often each channel has brought a record. The oldest are forgotten, which bounds the memory."""

    def __init__(self) -> None:
        self._new: dict[int, int] = {}
        self._old: dict[int, int] = {}

    def get(self, channel: str, body: bytes) -> int:
        key = hash((channel, body))
        return self._new.get(key) or self._old.get(key, 0)

    def add(self, channel: str, body: bytes) -> int:
        if len(self._new) >= _REMEMBERED_COUNTS:
            self._new, self._old = {}, self._new
        count = self._new[hash((channel, body))] = self.get(channel, body) + 1
        return count


class _Waiting(NamedTuple):
    since: float
    channel: str
    line: RecordLine


class Transcript:
    """Merges a job's output and its COMPLIANCE_FILE into the result file, after what that holds already.

    A record is written as often as the channel that brought it most often: printed, echoed by a logger, or filed.
    One from the file waits for its printed copy, which has its place among the other output.
    """

    def __init__(self, log: str) -> None:
        self._log, self._splitter, self.filed_bytes = log, OutputSplitter(), 0
        self._waiting: collections.deque[_Waiting] = collections.deque()
        self._waiting_bodies: collections.Counter[bytes] = collections.Counter()
        self._last_filed: collections.deque[bytes] = collections.deque(maxlen=1000)
        self._prints_what_it_files = False
        self._begin(ResultFile(log), _RecentCounts())
        self._read_records_file_anew()

    def add(self, block: bytes) -> None:
        """Take a block of the job's output."""
        self._read_records_file()
        self._write_printed(self._splitter.feed(block))
        self._file.flush()

    def catch_up(self) -> None:
        """Write the records that came by the file alone."""
        self._read_records_file()
        while self._waiting and time.monotonic() - self._waiting[0].since > self._longest_wait():
            self._write_first_waiting()
        self._file.flush()

    def close(self, has_ended_well: bool = False) -> None:
        """Complete the result file. For a job that is known to have ended well, nothing remains to be settled."""
        self._read_records_file()
        self._queue(self._records_splitter.close())
        self._write_printed(self._splitter.close())
        self._write_the_rest()
        self._records.close()
        self._file.close()
        if has_ended_well:
            remove_once_settled(self._log)

    def _begin(self, file: ResultFile, counts_of_earlier_run: _RecentCounts) -> None:
        self._file, self._counts, self._counts_of_earlier_run = file, _RecentCounts(), counts_of_earlier_run
        self._filed_text = tempfile.SpooledTemporaryFile(BLOCK_BYTES)  # noqa: SIM115
        self._holds_a_run = self._is_within_a_line = False
        self._found: collections.Counter[int] = collections.Counter()  # the records that a killed process has written
        splitter = OutputSplitter()
        for block in file.blocks():
            self._found.update(hash(part.body) for part in splitter.feed(block) if isinstance(part, RecordLine))
            self._is_within_a_line = not block.endswith(b"\n")

    def _begin_another_run(self, reason: str, counts_of_earlier_run: _RecentCounts) -> None:
        """Set the result file aside, since the job has started again, and two runs in one file would fail."""
        self._write_the_rest()
        with contextlib.suppress(MlptoolsError):  # the file has said that it cannot be written
            self._file.close()
            set_run_aside(self._log, reason)
        self._begin(ResultFile(self._log), counts_of_earlier_run)

    def _read_records_file_anew(self) -> None:
        self._records, self._records_splitter, self._generation = Tail(records_file(self._log)), OutputSplitter(), 0

    def _read_records_file(self) -> None:
        while block := self._records.read():
            self.filed_bytes += len(block)
            if self._generation != self._records.generation:
                self._queue(self._records_splitter.close())
                self._generation = self._records.generation
                if self._holds_a_run and os.path.exists(f"{self._records.path}.1"):  # as Run leaves it
                    self._begin_another_run("the job started again", self._counts)
            self._queue(self._records_splitter.feed(block))

    def _queue(self, parts: Iterable[bytes | RecordLine]) -> None:
        for part in parts:
            if isinstance(part, bytes):
                with contextlib.suppress(OSError):
                    self._filed_text.write(part)
                continue
            # Each new file is a channel of its own, since Run copies records from the old one.
            self._waiting.append(_Waiting(time.monotonic(), f"file {self._generation}", part))
            self._waiting_bodies[part.body] += 1
            self._last_filed.append(part.body)
            self._holds_a_run = self._holds_a_run or bool(_KEY_OF_A_RUN.search(part.body))
            if len(self._waiting) > _MOST_WAITING:
                self._write_first_waiting()

    def _write_printed(self, parts: Iterable[bytes | RecordLine]) -> None:
        for part in parts:
            if isinstance(part, bytes):
                self._write_printed_text(part)
                continue
            channel = "echoed" if part.is_echo else "printed"
            if not part.is_whole and self._is_whole_in_file(channel, part.body):
                self._write_line(part.label + _TORN + part.body)
            elif not self._counts_of_earlier_run.get("written", part.body):
                self._write_in_order(channel, part)

    def _write_printed_text(self, text: bytes) -> None:
        is_requeued = RESTART_LINE in text and os.path.exists(f"{self._records.path}.0")  # and not merely quoted
        first, *after_restarts = text.split(RESTART_LINE) if is_requeued else [text]
        self._write_text(first)
        for later in after_restarts:
            self._begin_another_run("the job was queued again", _RecentCounts())
            self._records.close()
            self._read_records_file_anew()  # the task has moved the first attempt's away
            self._write_text(later)

    def _is_whole_in_file(self, channel: str, torn: bytes) -> bool:
        """Return whether COMPLIANCE_FILE has an intact copy of a record that was damaged in the printed output."""
        start = torn.partition(b"\r")[0][:_BYTES_THROUGH_TIME]
        alike = (body for body in self._last_filed if body.startswith(start) and not self._counts.get(channel, body))
        return torn not in self._last_filed and any(alike)

    def _write_in_order(self, channel: str, line: RecordLine) -> None:
        waiting = self._waiting
        while waiting and waiting[0].line.body != line.body:
            if line.body not in self._waiting_bodies and _time_of(waiting[0].line) >= _time_of(line):
                break
            self._write_first_waiting()
        self._write_if_new(channel, line)
        if waiting and waiting[0].line.body == line.body:
            self._write_first_waiting()

    def _longest_wait(self) -> float:
        return _WAIT_FOR_USUAL_PRINT_SECONDS if self._prints_what_it_files else _WAIT_FOR_PRINT_SECONDS

    def _write_first_waiting(self) -> None:
        _, channel, line = self._waiting.popleft()
        self._waiting_bodies[line.body] -= 1
        if not self._waiting_bodies[line.body]:
            del self._waiting_bodies[line.body]
        if not line.is_whole and self._prints_what_it_files and not self._counts.get("written", line.body):
            self._write_line(_TORN + line.body)  # as a full disk leaves it
        else:
            self._prints_what_it_files = not self._write_if_new(channel, line)

    def _write_if_new(self, channel: str, line: RecordLine) -> bool:
        written = self._counts.get("written", line.body) + self._found.get(hash(line.body), 0)
        if is_new := self._counts.add(channel, line.body) > written:
            self._counts.add("written", line.body)
            self._write_line(line.label + TOKEN + line.body)
        return is_new

    def _write_the_rest(self) -> None:
        """Write what is waiting, and COMPLIANCE_FILE's other text, unless its first lines show it to be a copy."""
        while self._waiting:
            self._write_first_waiting()
        with self._filed_text as text, contextlib.suppress(OSError):
            text.seek(0)
            lines = text.readlines(BLOCK_BYTES)
            unprinted, cut = {line for line in lines if line.strip()}, b""
            for block in self._file.blocks() if unprinted else ():
                *whole, cut = (cut[-BLOCK_BYTES:] + block).split(b"\n")
                unprinted.difference_update(line + b"\n" for line in whole)
            rest = iter(lambda: text.read(BLOCK_BYTES), b"") if unprinted else ()
            for part in itertools.chain((line for line in lines if line in unprinted), rest):
                self._write_text(part)
                self._file.flush()

    def _write_line(self, line: bytes) -> None:
        self._file.write(b"\n" * self._is_within_a_line + line + b"\n")
        self._is_within_a_line = False

    def _write_text(self, text: bytes) -> None:
        self._file.write(text)
        self._is_within_a_line = not text.endswith(b"\n") if text else self._is_within_a_line
