"""Advice on the code that goes with an organisation's results."""

import os
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.submission.advice import FolderTree, about
from mlptools.submission.discover import refuse_deep
from mlptools.text import clip, listing


@advice(
    "missing-code",
    "warning",
    why="The submission rules want each benchmark's code, and a README that gives the command to run it. "
    "A configuration file alone is not code.",
    fix="Add them under benchmarks/BENCHMARK/implementations/NAME/.",
)
@about(FolderTree)
def missing_code(tree: FolderTree) -> Iterator[Remark]:
    """Find the benchmarks with results and without code or a README, in one remark for the organisation."""
    folders = {
        result.folder.name: {result.folder.name, result.benchmark or ""}
        for result in tree.results
        if result.runs and result.is_official and result.folder.name in result.ruleset.benchmarks
    }
    lacking: dict[str, list[str]] = {}
    for benchmark, names in sorted(folders.items()):
        files = {file for name in names for file in _files_under(os.path.join(tree.path, "benchmarks", name))}
        is_there = {
            "code": any(not file.startswith(("readme", "config", "license", ".")) for file in files),
            "README": any(file.startswith("readme") for file in files),
        }
        if absent := [part for part in is_there if not is_there[part]]:
            lacking.setdefault(listing(absent), []).append(clip(benchmark))
    if lacking:
        parts = [f"the {what} for {listing(benchmarks, most=3)}" for what, benchmarks in lacking.items()]
        yield Remark(f"can you add {', and '.join(parts)} under benchmarks/?")


def _files_under(root: str) -> Iterator[str]:
    """Yield the files' names in lower case. Links are followed, as implementations often share their code."""
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        refuse_deep(root, folder)
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
        else:
            seen.add(real)
            yield from map(str.lower, files)
