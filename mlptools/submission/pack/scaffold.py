"""Make an organisation's folders and a system file, beside whatever is there already."""

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from mlptools.errors import MlptoolsError, os_reason
from mlptools.spec import rounds
from mlptools.spec.rounds import Round
from mlptools.spec.upstream import system_fields
from mlptools.submission.load.system import read_json_object
from mlptools.text import listing, nearest


class Scaffold(Struct):
    """The places of one system's files in an organisation's folder."""

    system_file: str
    result_folders: dict[str, str]  # by benchmark
    code_folders: dict[str, str]
    folders: list[str]  # all that must exist


def round_for(benchmarks: Sequence[str], version: str | None, usage: str | None) -> Round:
    """Return the round that is asked for, or the newest with the benchmarks. It must have them all."""
    ruleset = rounds.choose(version, usage, benchmarks, None, False).ruleset
    for name in benchmarks:
        if name not in ruleset.benchmarks:
            meant = None if rounds.rounds_with(name) else nearest(name, ruleset.benchmarks)
            hint = f"did you mean {meant}?" if meant else f"those are {listing(ruleset.benchmarks, most=20)}"
            raise MlptoolsError(f"{name} is not a benchmark of {ruleset}; {hint}")
    return ruleset


def plan(organisation: str, system: str, benchmarks: Sequence[str], scaling: str | None) -> Scaffold:
    """Return where a system's files belong. `scaling` is the folder, strong or weak, that HPC's results lie in."""
    if not organisation:
        raise MlptoolsError("the organisation's folder has no name")
    if not system or system.startswith(".") or not system.isprintable() or {" ", "/", "\\"} & set(system):
        raise MlptoolsError(
            f"{system!r} cannot name a system's file and folder: it may have no space, slash or leading dot"
        )
    code, systems = os.path.join(organisation, "benchmarks"), os.path.join(organisation, "systems")
    results = os.path.join(organisation, "results", system)
    result_folders = {name: os.path.join(results, scaling or "", name) for name in benchmarks}
    code_folders = {name: os.path.join(code, name, "implementations", system) for name in benchmarks}
    folders = [systems, *(result_folders.values() or [results]), *(code_folders.values() or [code])]
    return Scaffold(os.path.join(systems, f"{system}.json"), result_folders, code_folders, folders)


def make_folders(scaffold: Scaffold) -> list[str]:
    """Make the folders that are missing, and return them."""
    missing = [folder for folder in scaffold.folders if not os.path.isdir(folder)]
    for folder in missing:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise MlptoolsError(f"cannot make the folder {folder}: {os_reason(error)}") from None
    return missing


def with_every_field(answers: Mapping[str, Any]) -> dict[str, Any]:
    """Return a system file's contents: the official fields in order, blank where there is no answer, then others."""
    return dict.fromkeys([*system_fields().required, "system_type"], "") | dict(answers)


def write_system(path: str, system: Mapping[str, Any]) -> None:
    """Write a new system file, whole or not at all."""
    try:
        with contextlib.ExitStack() as undo:
            with open(path, "x", encoding="ascii") as file:  # the official tools read it in the locale's encoding
                undo.callback(os.unlink, path)
                file.write(json.dumps(system, indent=4) + "\n")
            undo.pop_all()
    except OSError as error:
        raise MlptoolsError(f"cannot write {path}: {os_reason(error)}") from None


def read_kept_system(path: str) -> dict[str, Any]:
    """Return the contents of a system file that was there already."""
    try:
        return read_json_object(path)
    except ValueError as error:
        raise MlptoolsError(f"{path} is kept, but cannot be used: {error}") from None
