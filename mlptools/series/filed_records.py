"""The job's COMPLIANCE_FILE, with the earlier versions of it that Run, or a requeue, has moved to numbered names."""

import glob
import os
from collections.abc import Iterator

from mlptools.environment import records_file
from mlptools.errors import CheckError
from mlptools.records.files import copied_note, set_aside
from mlptools.records.reader import end_of_file, read_blocks
from mlptools.series.side_files import remove
from mlptools.series.split_output import OutputSplitter, RecordLine


def numbered(path: str) -> list[str]:
    """Return the files whose names are `path` with a number after a dot, in the order of those numbers."""
    suffixes = (each[len(path) + 1 :] for each in glob.glob(f"{glob.escape(path)}.*"))
    paths = (f"{path}.{suffix}" for suffix in sorted(filter(str.isdecimal, suffixes), key=int))
    return list(filter(os.path.isfile, paths))


def parts_of(path: str) -> Iterator[bytes | RecordLine]:
    """Yield a file's records and other text. Raise CheckError if it is there and cannot be read."""
    splitter = OutputSplitter()
    for block in read_blocks(path, decompress=False) if os.path.isfile(path) else ():
        yield from splitter.feed(block)
    yield from splitter.close()


def clear_up(log: str) -> str | None:
    """Delete the versions that the run's files hold whole. Return the new name of COMPLIANCE_FILE, if it is not one.

    A numbered file with more in it stays as it is, since the job may have made it itself.
    """
    records = records_file(log)
    remove(copied_note(records))
    for path in numbered(records):
        if (end_of_file(path) or path == f"{records}.0") and _is_merged(path, log):  # an empty .0 marks a requeue
            remove(path)
    return put_away(records, log)


def make_way(log: str) -> None:
    """Put away what an earlier attempt has filed, or the next would take it for its own."""
    for path in (*filter(end_of_file, numbered(records_file(log))), records_file(log)):
        put_away(path, log)


def put_away(path: str, log: str) -> str | None:
    """Delete a version if the run's files hold it whole. Otherwise give it a name that no job uses, and return that."""
    if _is_merged(path, log):
        remove(path)
        return None
    try:
        return set_aside(path, named_after=f"{log}.unprinted")
    except OSError:
        return path


def _is_merged(path: str, log: str) -> bool:
    try:
        lacking = set(_line_hashes(path))
        for holder in (log, *reversed(numbered(log))):
            lacking.difference_update(_line_hashes(holder) if lacking else ())
    except CheckError:
        return False
    return not lacking


def _line_hashes(path: str) -> Iterator[int]:
    for part in parts_of(path):
        yield from map(hash, [part.body] if isinstance(part, RecordLine) else filter(bytes.strip, part.splitlines()))
