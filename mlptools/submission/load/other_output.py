"""Tell whether a log holds anything besides its records."""

import io

from mlptools.records.record import LEGACY_TOKEN

_LONGEST_PREFIX = 4096  # before a record's token, such as a rank's label


class OutputWatcher:
    """Looks through a log's blocks until it sees a line that is neither blank nor a record."""

    def __init__(self) -> None:
        self._has_seen = False
        self._unfinished = b""

    def feed(self, block: bytes) -> None:
        """Take the next block of the log."""
        if not self._has_seen:
            text = self._unfinished + block
            end = text.rfind(b"\n") + 1
            self._has_seen = any(map(_is_output, io.BytesIO(text[:end])))
            self._unfinished = text[end : end + _LONGEST_PREFIX]

    @property
    def has_output(self) -> bool:
        """Whether there is such a line, if the log ends here."""
        return self._has_seen or _is_output(self._unfinished)


def _is_output(line: bytes) -> bool:
    return LEGACY_TOKEN not in line and bool(line.strip())
