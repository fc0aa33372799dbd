"""Find the files that a try has changed in the working folder."""

import collections
import contextlib
import os
from typing import NamedTuple

MOST_ENTRIES = 200_000  # a folder with a data set in it may hold millions
_PASSED_OVER = ("__pycache__", ".git")


class Snapshot(NamedTuple):
    """The state of the files under the working folder, from the top down."""

    files: dict[str, tuple[int, int, int]]
    folders: set[str]  # that were listed
    is_whole: bool

    @classmethod
    def take(cls, scratch: str) -> "Snapshot":
        """Look at all files but those in the folder `scratch`. It follows no link to a folder."""
        files: dict[str, tuple[int, int, int]] = {}
        folders: set[str] = set()
        waiting, own = collections.deque([""]), os.stat(scratch)
        while waiting and len(files) + len(folders) < MOST_ENTRIES:
            folders.add(folder := waiting.popleft())
            for entry in _entries_of(folder or "."):
                with contextlib.suppress(OSError):  # it has gone, or is a link to nothing
                    path, status = os.path.join(folder, entry.name), entry.stat()
                    if entry.is_file():
                        files[path] = status.st_ino, status.st_size, status.st_mtime_ns
                    elif entry.is_dir(follow_symlinks=False) and not os.path.samestat(status, own):
                        waiting.append(path)
        return cls(files, folders, not waiting)

    def changes_since(self, before: "Snapshot") -> dict[str, str]:
        """Return what has happened to each file that is not as it was: it was "changed", "deleted" or "made"."""
        found = {}
        for path in sorted(before.files.keys() | self.files.keys()):
            if path in before.files and path in self.files:
                if before.files[path] != self.files[path]:
                    found[path] = "changed"
            elif (other := self if path in before.files else before).is_whole or os.path.dirname(path) in other.folders:
                found[path] = "deleted" if other is self else "made"
        return found


def _entries_of(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [each for each in entries if each.name not in _PASSED_OVER]
    return []
