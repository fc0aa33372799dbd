"""Advice on logs that a folder's check does not take in."""

import os
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.records.reader import ARCHIVE_SUFFIXES
from mlptools.submission.advice import FolderTree, about
from mlptools.submission.load.discover import holds_records, is_leftover
from mlptools.text import clip, count, listing, natural_order

_SOURCE_FOLDERS = ("benchmarks", "code")  # of an organisation
_PACKED = (*ARCHIVE_SUFFIXES, ".xz", ".bz2", ".zst")  # which are not opened


@advice(
    "left-out",
    "warning",
    why="A result is its result_*.txt files, so the verdict says nothing of other logs or of archives. It is a note "
    "for earlier runs and copies that mlptools set aside, and for HPC's pruned_results.",
    fix="Unpack what is packed and check the logs by name, or move them out of the folder.",
)
@about(FolderTree)
def left_out(tree: FolderTree) -> Iterator[Remark]:
    for folder, _, files in tree.folders:
        parts = os.path.relpath(folder, tree.path).split(os.sep)
        is_hidden = any(part.startswith(".") and part != os.curdir for part in parts)
        if is_hidden or (tree.is_organisation and parts[0] in _SOURCE_FOLDERS):
            continue
        names = [name for name in sorted(files, key=natural_order) if _is_left_out(tree, folder, name)]
        if names:
            message = f"{count(len(names), 'file')} left out of the check: {listing([clip(name) for name in names])}"
            is_meant = all(map(is_leftover, names)) or parts[-1] == "pruned_results"
            yield Remark(message, path=folder, severity="note" if is_meant else None)


def _is_left_out(tree: FolderTree, folder: str, name: str) -> bool:
    path = os.path.join(folder, name)
    is_readings = name.startswith(("node", "sw")) and os.path.basename(os.path.dirname(folder)) == "power"
    is_misplaced = tree.is_organisation and name.startswith("result_") and name.endswith(".txt")  # a skipped-check
    if (
        path in tree.checked_logs
        or is_readings
        or (is_misplaced and path.startswith(os.path.join(tree.path, "results", "")))
    ):
        return False
    return name.endswith(_PACKED) or holds_records(path)
