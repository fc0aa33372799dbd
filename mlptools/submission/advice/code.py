"""Advice on the code that goes with an organisation's results."""

import difflib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from mlptools.check.findings import Remark, advice
from mlptools.spec.benchmarks import model_of, official_name
from mlptools.spec.rounds import Round
from mlptools.submission.advice import FolderTree, about
from mlptools.submission.load.discover import refuse_deep
from mlptools.text import clip, listing

_NOT_FOR_CODE = ("results", "systems")
_SOURCES = (".py", ".sh", ".sub", ".sbatch", ".slurm", ".ipynb", ".c", ".cc", ".cpp", ".cu", "dockerfile")
_DEEPEST_CODE = 3  # folders below the organisation's, in which a benchmark's folder is looked for


@advice(
    "missing-code",
    "warning",
    why="The submission rules want each benchmark's code, and a README that gives the command to run it, in a "
    "folder with the benchmark's official name. A configuration file alone is not code.",
    fix="Add them under benchmarks/BENCHMARK/implementations/NAME/.",
)
@about(FolderTree)
def missing_code(tree: FolderTree) -> Iterator[Remark]:
    """Find the benchmarks with results and without code or a README, and the folders that hold it by another name."""
    results = {
        result.folder.name: result
        for result in tree.results
        if result.runs and result.has_official_rules and result.folder.name in result.ruleset.benchmarks
    }
    lacking: dict[str, list[str]] = {}
    misplaced = []
    for benchmark, result in sorted(results.items()):
        present = _parts_in(os.path.join(tree.path, "benchmarks", benchmark))
        if "code" not in present and (folder := _code_elsewhere(tree, benchmark, result.ruleset)):
            present |= _parts_in(os.path.join(tree.path, folder))
            misplaced.append(f"{clip(folder)} to benchmarks/{benchmark}")
        if absent := [part for part in ("code", "README") if part not in present]:
            lacking.setdefault(listing(absent), []).append(benchmark)
    if misplaced:
        message = f"the code seems to be under another name: can you move {listing(misplaced)}?"
        yield Remark(message, help="Reviewers look for a benchmark's code under its official name.")
    if lacking:
        parts = [f"the {what} for {listing(benchmarks, most=3)}" for what, benchmarks in lacking.items()]
        yield Remark(f"can you add {', and '.join(parts)} under benchmarks/?")


def _code_elsewhere(tree: FolderTree, benchmark: str, ruleset: Round) -> str | None:
    """Return the highest folder that holds code and is named for the benchmark, from the organisation's on."""
    places = [Path(folder, name).relative_to(tree.path) for folder, names, _ in tree.folders for name in names]
    for place in sorted(places, key=lambda place: (len(place.parts), place.name != benchmark)):
        if len(place.parts) > _DEEPEST_CODE or place.parts[0] in _NOT_FOR_CODE:
            continue
        *above, own = (_benchmark_meant(part, ruleset) for part in place.parts)
        if own == benchmark and not any(above) and _holds_source(os.path.join(tree.path, place)):
            return str(place)
    return None


def _benchmark_meant(folder: str, ruleset: Round) -> str | None:
    """Return the round's benchmark that a folder's name stands for: in another spelling, in part, or by an old name."""
    if folder in ruleset.benchmarks:
        return folder
    size = re.search(r"(?<!\d)\d+b\b", folder.lower().replace("_", " "))  # all that tells some models apart
    by_letters = {_letters(name): name for name in ruleset.benchmarks if not size or f"_{size[0]}" in name}
    letters, models = _letters(folder), {model_of(folder, ruleset), official_name(folder)}
    candidates = [name for name in ruleset.benchmarks if model_of(name, ruleset) in models] or [
        name for own, name in by_letters.items() if own in letters or (len(letters) > 3 and letters in own)
    ]
    if candidates:
        return candidates[0] if len(candidates) == 1 else None
    close = difflib.get_close_matches(letters, by_letters, 1, cutoff=0.8)
    return by_letters[close[0]] if close else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _holds_source(folder: str) -> bool:
    """Return whether a folder holds a program. Under another name than the official one, it may hold logs or data."""
    return any(file.endswith(_SOURCES) and not file.startswith("config") for file in _files_under(folder))


def _parts_in(folder: str) -> set[str]:
    """Return which of "code" and "README" a folder holds."""
    files = (file for file in _files_under(folder) if not file.startswith(("config", "license", ".")))
    return {"README" if file.startswith("readme") else "code" for file in files}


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
