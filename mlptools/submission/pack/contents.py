"""Decide what of an organisation's folder goes into its tarball."""

import fnmatch
import os
import stat
from collections.abc import Iterator

from msgspec import Struct

from mlptools.errors import MlptoolsError, os_reason
from mlptools.submission.load.discover import SERIES_FILE, holds_records, is_circular, is_leftover, refuse_deep
from mlptools.text import natural_order

_OUR_FILES = (
    "mlptools-jobs",
    f"{SERIES_FILE}*",
    "scaling.json.*.tmp",
    "mlperf_submission_*.tar.gz",
    "mlperf_submission_*.sha1",
)


class Member(Struct, frozen=True):
    """A file or folder to pack, with its name in the tarball and its state when it was listed."""

    path: str
    name: str
    status: os.stat_result

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)


class Contents(Struct):
    """What a tarball holds, with the organisation's own folder first, and what it does not."""

    members: list[Member] = []
    left_out: dict[str, str] = {}  # the reason, by path
    from_outside: list[str] = []  # the links that lead out of the organisation's folder

    @property
    def files(self) -> list[Member]:
        return [member for member in self.members if not member.is_folder]

    def holds(self, path: str) -> bool:
        """Return whether a path, under any name, is packed, or would be if it were made."""
        real = os.path.realpath(path)
        while not os.path.exists(real):
            real = os.path.dirname(real)
        status = os.stat(real)
        return any(os.path.samestat(status, member.status) for member in self.members)


def list_contents(organisation: str) -> Contents:
    """Return what to pack. A link is packed as what it leads to, since that is what the check reads."""
    contents, root = Contents(), os.path.realpath(organisation)

    def members(path: str, name: str, above: tuple[str, ...]) -> Iterator[Member]:
        refuse_deep(organisation, path)
        yield (member := Member(path, name, os.stat(path)))
        above += (os.path.realpath(path),)
        for entry in sorted(os.listdir(path), key=natural_order) if member.is_folder else ():
            inner = os.path.join(path, entry)
            if reason := _why_left_out(inner, above):
                contents.left_out[inner] = reason
                continue
            if os.path.islink(inner) and os.path.commonpath([root, os.path.realpath(inner)]) != root:
                contents.from_outside.append(inner)
            yield from members(inner, f"{name}/{entry}", above)

    try:
        contents.members = list(members(organisation, os.path.basename(os.path.abspath(organisation)), ()))
    except OSError as error:
        raise MlptoolsError(f"cannot read {error.filename}: {os_reason(error)}") from None
    return contents


def _why_left_out(path: str, above: tuple[str, ...]) -> str | None:
    name = os.path.basename(path)
    if name == ".git":
        return "a repository's history"
    if any(fnmatch.fnmatch(name, pattern) for pattern in _OUR_FILES) or _is_set_aside(path):
        return "left by mlptools"
    if os.path.islink(path):
        if is_circular(path) or os.path.realpath(path) in above:
            return "a link that leads in a circle"
        if not os.path.exists(path):
            return "a broken link"
    mode = os.stat(path).st_mode
    return None if stat.S_ISREG(mode) or stat.S_ISDIR(mode) else "neither a file nor a folder"


def _is_set_aside(path: str) -> bool:
    """Return whether a file is a log that mlptools set aside. Its ending alone would also match libnccl.so.2."""
    name = os.path.basename(path)
    is_log = fnmatch.fnmatch(name, "result_*.txt.*") or (fnmatch.fnmatch(name, "*.log.*") and holds_records(path))
    return is_log and is_leftover(path) and os.path.isfile(path)
