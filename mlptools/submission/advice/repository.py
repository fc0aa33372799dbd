"""Advice on what the official repository checker refuses."""

import os
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.submission.advice import FolderTree, about
from mlptools.submission.load.discover import is_circular

_LARGEST_FILE = 50 * 2**20


@advice(
    "repository",
    "warning",
    why="The official repository checker refuses files over 50 MiB, names with a space or a leading dot, and "
    "broken links. It is a separate tool, so this does not change the package's verdict.",
    fix="Shrink, rename or remove it before you upload.",
)
@about(FolderTree)
def repository(tree: FolderTree) -> Iterator[Remark]:
    for folder, folders, files in tree.folders if tree.is_organisation else ():
        for name in sorted(folders + files):
            path = os.path.join(folder, name)
            if path != os.path.join(tree.path, ".git") and (fault := _fault(path, name)):
                yield Remark(fault, path=path)


def _fault(path: str, name: str) -> str | None:
    if os.path.islink(path):
        if is_circular(path):
            return "the link leads in a circle"
        if not os.path.exists(path):
            return "the link is broken"
        if os.path.isfile(path) and not os.path.isabs(os.readlink(path)):
            return "the link is relative, which the repository checker follows from its working directory"
    if name.startswith(".") or " " in name:
        return "the name starts with a dot" if name.startswith(".") else "the name has a space"
    size = os.path.getsize(path) if os.path.isfile(path) and not os.path.islink(path) else 0
    return f"the file has {size / 2**20:.1f} MiB, the limit is 50 MiB" if size > _LARGEST_FILE else None
