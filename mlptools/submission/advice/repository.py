"""What the official repository checker refuses, and logs that the package checker never finds."""

import fnmatch
import os
from collections.abc import Collection

from msgspec import Struct

from mlptools.check.findings import Finding, Rule
from mlptools.submission.advice.result import SKIPPED_CHECK
from mlptools.submission.discover import is_circular
from mlptools.text import count

REPOSITORY = Rule(
    "repository",
    "warning",
    why="The official repository checker refuses files over 50 MiB, names with a space or a leading dot, and "
    "broken links. It is a separate tool, so this does not change the package's verdict.",
    fix="Shrink, rename or remove it before you upload.",
)

_LARGEST_FILE = 50 * 2**20


class Survey(Struct):
    file_names: set[str]
    findings: list[Finding]


def survey(root: str, result_folders: Collection[str]) -> Survey:
    found = Survey(set(), [])
    results = os.path.join(root, "results")
    for folder, folders, files in os.walk(root):
        folders.sort()
        if ".git" in folders:
            folders.remove(".git")
            if folder != root:
                found.findings.append(REPOSITORY.found(os.path.join(folder, ".git"), "the name starts with a dot"))
        found.file_names.update(files)
        for name in sorted(folders + files):
            path = os.path.join(folder, name)
            if fault := _fault(path, name):
                found.findings.append(REPOSITORY.found(path, fault))
        logs = fnmatch.filter(files, "result_*.txt")
        is_astray = (folder + os.sep).startswith(results + os.sep) and folder not in result_folders
        if logs and is_astray and os.path.basename(folder) != "pruned_results":  # which HPC's rules provide for
            message = f"the official checker does not look here, and so skips {count(len(logs), 'log')}"
            found.findings.append(SKIPPED_CHECK.found(folder, message))
    return found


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
