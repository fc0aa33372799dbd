"""Write a run's result file: what its job has printed, with each record once and whole."""

import collections
import contextlib
import itertools
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from mlptools.environment import records_file
from mlptools.errors import MlptoolsError
from mlptools.launch.tee_process import RESTART_LINE
from mlptools.records import files
from mlptools.records.keys import comes_after_init, is_said_by_scripts
from mlptools.records.record import TOKEN
from mlptools.series import filed_records, side_files
from mlptools.series.mending import FiledCopies
from mlptools.series.result_file import ResultFile
from mlptools.series.set_aside import set_run_aside
from mlptools.series.split_output import OutputSplitter, RecordLine

if TYPE_CHECKING:
    from mlptools.submission.load.options import SubmissionOptions

_WAIT_FOR_THE_REST_SECONDS = 1.0  # of a damaged record, and for its copy
_MOST_HELD = 64
_REMEMBERED_COUNTS = 2**18
_TORN = b"(torn copy of a record) "
_KEY = re.compile(rb'"key": ?"(.*?)"')


def _key_of(body: bytes) -> str:
    return match[1].decode(errors="replace") if (match := _KEY.search(body)) else ""


def _stamps_in(path: str) -> set[bytes]:
    return {files.stamp_of(bytes(record.raw)) for record in files.readable_records(path)}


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


class Transcript:
    """Adds a job's output to the result file, and mends its damaged records from COMPLIANCE_FILE.

    A record is written as often as the channel that brought it most often: printed, echoed by a logger, or filed.
    If the job starts again, the `options` serve to tell whether its first run counts; without them, the last stays.
    """

    def __init__(self, log: str, options: "SubmissionOptions | None" = None) -> None:
        self._log, self._options, self._records = log, options, records_file(log)
        self._splitter, self._copies = OutputSplitter(), FiledCopies(self._records)
        self._held: collections.deque[tuple[float, bytes | RecordLine]] = collections.deque()  # behind a damaged record
        self._open(later if os.path.exists(later := side_files.later_runs(log)) else log)

    @property
    def filed_bytes(self) -> int:
        return self._copies.bytes_read

    def add(self, block: bytes) -> None:
        """Take a block of the job's output."""
        self._hold(self._splitter.feed(block))
        self.catch_up()

    def catch_up(self) -> None:
        """Write all that need not wait for the mending of a record."""
        self._write_held(_WAIT_FOR_THE_REST_SECONDS)
        self._file.flush()

    def close(self, has_ended_well: bool = False) -> None:
        """Complete the result file, and note for the next start if the job is known to have ended well."""
        self._hold(self._splitter.close())
        self._write_held(0)
        self._copies.close()
        self._file.close()
        if has_ended_well:
            side_files.remove_running_marker(self._log)

    def add_unless_printed(self, versions: list[str]) -> bool:
        """Add the versions of COMPLIANCE_FILE that hold runs, unless the job prints its records. Return whether so."""
        if self._is_past_init or self._has_damage or self._path != self._log:
            return False
        versions = [path for path in versions if path == self._records or files.holds_a_run(path, 0)]
        filed = itertools.chain.from_iterable(map(files.readable_records, versions))
        first = next((record for record in filed if not is_said_by_scripts(record.key)), None)
        printed = (each for each in files.readable_records(self._path) if not is_said_by_scripts(each.key))
        if not first or any(record.time_ms >= first.time_ms for record in printed):
            return False  # the job does print, so the others were silenced or redacted
        for path in versions:
            with contextlib.suppress(MlptoolsError):  # then it is not merged, and so is kept
                for number, part in enumerate(filed_records.parts_of(path)):
                    if isinstance(part, bytes):
                        self._write_text(part)
                    else:
                        self._write_record(path, part)
                    if number % _MOST_HELD == 0:
                        self._file.flush()
        return True

    def _open(self, path: str) -> None:
        """Go on in a file, after what a killed process may have written there."""
        self._path, self._file, self._counts = path, ResultFile(path), _RecentCounts()
        self._last_records: collections.deque[bytes] = collections.deque(maxlen=200)
        self._stamp_of_run: bytes | None = None
        self._is_past_init = self._has_damage = self._is_within_a_line = False
        splitter = OutputSplitter()
        for block in self._file.blocks():
            for part in splitter.feed(block):
                if isinstance(part, RecordLine):
                    self._note(part.body)
                    self._has_damage |= not part.is_whole
            self._is_within_a_line = not block.endswith(b"\n")

    def _hold(self, parts: Iterable[bytes | RecordLine]) -> None:
        self._held.extend(zip(itertools.repeat(time.monotonic()), parts))

    def _write_held(self, patience: float) -> None:
        self._copies.catch_up()
        while self._held:
            since, part = self._held[0]
            if isinstance(part, bytes):
                self._write_printed_text(part)
            elif part.is_whole:
                self._write_record(part.channel, part)
            else:
                is_due = time.monotonic() - since >= patience or len(self._held) > _MOST_HELD
                if not self._write_mended(part, is_due):
                    if not is_due:
                        return
                    self._has_damage = True  # and so the job prints records
                    self._write_record(part.channel, part)
            self._held.popleft()

    def _write_mended(self, torn: RecordLine, is_last_try: bool) -> bool:
        following = (part for _, part in itertools.islice(self._held, 1, _MOST_HELD))
        after = b"\n" + b"".join(part for part in following if isinstance(part, bytes))
        before = self._last_records if is_last_try else None
        if copy := self._copies.whole_copy(torn.body, after, before, lambda body: self._counts.get(torn.channel, body)):
            self._write_line(torn.label + _TORN + torn.body)
            self._write_record(torn.channel, RecordLine(torn.label, copy))
        return bool(copy)

    def _write_printed_text(self, text: bytes) -> None:
        requeued = f"{self._records}.0"  # to which the task has moved the first attempt's records
        is_requeued = RESTART_LINE in text and os.path.exists(requeued)  # and not merely quoted
        first, *after_restarts = text.split(RESTART_LINE) if is_requeued else [text]
        self._write_text(first)
        for later in after_restarts:
            versions = filed_records.numbered(self._records)
            self._file.flush()
            self.add_unless_printed(versions)
            self._begin_another_run("the job was queued again", is_by_choice=False)
            for path in versions:
                filed_records.put_away(path, self._log)
            with contextlib.suppress(OSError):
                Path(requeued).touch()
            self._write_text(later)

    def _write_record(self, channel: str, line: RecordLine) -> None:
        if self._stamp_of_run and b'"init_start"' in line.body and self._is_of_another_run(line.body):
            in_new_file = _stamps_in(self._records)  # to which Run has copied what was logged ahead of it
            copied = [body for body in self._last_records if files.stamp_of(body) in in_new_file]
            self._begin_another_run("the job started again", is_by_choice=True)
            for body in copied:
                self._write_record(channel, RecordLine(b"", body))
        if self._counts.add(channel, line.body) > self._counts.get("written", line.body):
            self._note(line.body)
            self._write_line(line.label + TOKEN + line.body)

    def _note(self, body: bytes) -> None:
        self._counts.add("written", body)
        self._last_records.append(body)
        if not self._is_past_init:
            self._is_past_init = comes_after_init(key := _key_of(body))
            if self._is_past_init or key == "seed":
                self._stamp_of_run = files.stamp_of(body)

    def _is_of_another_run(self, init_start: bytes) -> bool:
        """Return whether a new Run has logged this, which first moves the run so far out of COMPLIANCE_FILE."""
        moved = (stamps for stamps in map(_stamps_in, filed_records.numbered(self._records)))
        is_apart = any(self._stamp_of_run in stamps and files.stamp_of(init_start) not in stamps for stamps in moved)
        return is_apart and self._stamp_of_run not in _stamps_in(self._records)

    def _begin_another_run(self, reason: str, is_by_choice: bool) -> None:
        """Go on in another file, as two runs in one would fail. A run that counts keeps the result file."""
        path = self._path
        with contextlib.suppress(MlptoolsError):  # the file has said that it cannot be written
            self._file.close()
            if path == self._log and self._run_counts(is_by_choice):
                path = side_files.later_runs(self._log)
            else:
                set_run_aside(path, reason, named_after=self._log)
        self._open(path)

    def _run_counts(self, has_ended_by_choice: bool) -> bool:
        from mlptools.series.outcome import read_attempt  # and with it the checker, which few jobs need here

        attempt = self._options and read_attempt(self._log, self._options)
        return bool(attempt and (attempt.outcome or (has_ended_by_choice and attempt.run.log.is_finished)))

    def _write_line(self, line: bytes) -> None:
        self._file.write(b"\n" * self._is_within_a_line + line + b"\n")
        self._is_within_a_line = False

    def _write_text(self, text: bytes) -> None:
        self._file.write(text)
        self._is_within_a_line = not text.endswith(b"\n") if text else self._is_within_a_line


def add_filed_run(log: str, options: "SubmissionOptions | None" = None) -> bool:
    """Give the result file of an ended job the run that it has only filed. Return whether there was one."""
    if not (os.path.isfile(log) and os.path.isfile(records := records_file(log))):
        return False
    with contextlib.closing(Transcript(log, options)) as transcript:
        return transcript.add_unless_printed([*filed_records.numbered(records), records])
