"""Work out what a folder is: a result's runs, an organisation, a whole round, or just some logs."""

import fnmatch
import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator

from msgspec import Struct

from mlptools.check.findings import Finding, Rule
from mlptools.errors import CheckError, os_reason
from mlptools.records.reader import ArchiveError, read_blocks
from mlptools.records.record import LEGACY_TOKEN
from mlptools.spec import rounds
from mlptools.text import natural_order

UNREADABLE_PATH = Rule(
    "unreadable-path",
    "error",
    why="A file or folder of a submission cannot be read, which stops the official checker. It is a warning "
    "for a link that leads in a circle, which that checker passes over.",
    fix="Restore it, or correct its permissions.",
)

SERIES_FILE = "mlptools-series.json"  # in which launch notes what a series is
SCALINGS = ("strong", "weak")
_NOT_LOGS = (".py", ".pyc", ".md", ".rst", ".json", ".html", ".xml", ".sh", ".yaml", ".ipynb")
_SNIFFED_BLOCKS = 64
_DEEPEST = 200  # folders below the one given. Python's own walk runs out of stack near 1,000


class ResultFolder(Struct, eq=False):
    path: str
    logs: list[str]  # in the file system's order, which the official RCP check depends on
    organisation: str | None = None
    system_folder: str | None = None
    is_named_officially: bool = True

    @property
    def name(self) -> str:
        return os.path.basename(os.path.abspath(self.path))

    @property
    def scaling(self) -> str | None:
        above = os.path.abspath(self.path).split(os.sep)[-3:-1]
        return next((name for name in reversed(above) if name in SCALINGS), None)

    @property
    def system_file(self) -> str | None:
        if self.organisation is None or self.system_folder is None:
            return None
        system = os.path.basename(os.path.abspath(self.system_folder))
        return os.path.join(self.organisation, "systems", f"{system}.json")


class Organisation(Struct):
    path: str
    usage: str
    results: list[ResultFolder]
    findings: list[Finding]


class Layout(Struct):
    organisations: list[Organisation] = []
    results: list[ResultFolder] = []  # outside any organisation that is being checked whole
    loose: list[ResultFolder] = []  # logs under other names
    findings: list[Finding] = []

    @property
    def all_results(self) -> list[ResultFolder]:
        """The result folders, whether or not they lie in one of the organisations."""
        return self.results + [folder for each in self.organisations for folder in each.results]


def discover(path: str, usage: str | None, with_loose: bool = False) -> Layout:
    """Return the organisations and results under a folder, and its loose logs if it has none or they are asked for."""
    layout = Layout()
    plain_folders = list(_explore(path, path, usage, layout, set()))
    if with_loose or not (layout.organisations or layout.results):
        for folder in [*plain_folders, *(each.path for each in layout.results if each.organisation is None)]:
            if logs := other_logs(folder):
                layout.loose.append(ResultFolder(folder, logs, is_named_officially=False))
    return layout


def other_logs(folder: str) -> list[str]:
    """Return the logs in a folder that are not named result_*.txt."""
    names = _entries(folder, [])
    paths = {os.path.join(folder, name) for name in names} - set(_result_files(folder, names))
    return [path for path in sorted(paths, key=natural_order) if _is_log(path)]


def _explore(root: str, path: str, usage: str | None, layout: Layout, seen: set[str]) -> Iterator[str]:
    """Fill the layout, and yield the folders that are part of no submission."""
    if (real := os.path.realpath(path)) in seen:
        return
    seen.add(real)
    refuse_deep(root, path)
    names = _entries(path, layout.findings)
    if _is_organisation(path, names):
        layout.organisations.append(_organisation(path, usage))
    elif (logs := _result_files(path, names)) and (any(map(is_a_run, logs)) or surroundings(path)[0]):
        layout.results.append(ResultFolder(path, logs, *surroundings(path)))
    else:
        yield path
        for folder in _folders(path, names, layout.findings):
            if not os.path.basename(folder).startswith("."):
                yield from _explore(root, folder, usage, layout, seen)


def _is_organisation(path: str, names: list[str]) -> bool:
    results = os.path.join(path, "results")
    if not os.path.isdir(results):
        return False
    return "systems" in names or any(
        map(is_a_run, glob.iglob(os.path.join(glob.escape(results), "*", "*", "result_*.txt")))
    )


def _organisation(path: str, usage: str | None) -> Organisation:
    findings: list[Finding] = []

    def inside(folder: str) -> list[str]:
        return _folders(folder, _entries(folder, findings), findings)

    by_system = {system: inside(system) for system in inside(os.path.join(path, "results"))}
    usage = usage or _usage([folder for folders in by_system.values() for folder in folders])
    results = []
    for system, folders in by_system.items():
        for folder in [each for scaling in folders for each in inside(scaling)] if usage == "hpc" else folders:
            results.append(ResultFolder(folder, _result_files(folder, _entries(folder, findings)), path, system))
    if not any(each.logs for each in results) and any(_holds_inference_logs(each.path) for each in results):
        raise CheckError(f"{path}: this is an MLPerf Inference submission; mlptools checks Training and HPC results")
    return Organisation(path, usage, results, findings)


def _holds_inference_logs(folder: str) -> bool:
    """Return whether LoadGen's files lie in a scenario's accuracy/ or performance/run_1/."""
    return any(glob.glob(os.path.join(glob.escape(folder), below, "mlperf_log_*")) for below in ("*/*", "*/*/*"))


def _usage(folders: list[str]) -> str:
    """Return the usage that most of the benchmark folders have, given the folders directly in each system's."""
    names = [os.path.basename(folder) for folder in folders]
    scalings = [folder for folder, name in zip(folders, names, strict=True) if name in SCALINGS]
    names += [name for folder in scalings for name in _entries(folder, [])]
    votes = Counter(having[0].usage for name in names if (having := rounds.rounds_with(name)))
    return "hpc" if votes["hpc"] > votes["training"] or (scalings and not votes) else "training"


def surroundings(path: str) -> tuple[str | None, str | None]:
    """Return the organisation's and the system's folder, if `path` lies where a result belongs."""
    above = os.path.abspath(path).split(os.sep)[:-1]
    for depth in (1, 2) if above[-1] in SCALINGS else (1,):
        system = os.path.normpath(os.path.join(path, *[os.pardir] * depth))
        organisation = os.path.normpath(os.path.join(system, os.pardir, os.pardir))
        if above[-depth - 1 : -depth] == ["results"] and os.path.isdir(os.path.join(organisation, "systems")):
            return organisation, system
    return None, None


def _entries(path: str, findings: list[Finding]) -> list[str]:
    try:
        return os.listdir(path)
    except OSError as error:
        findings.append(UNREADABLE_PATH.found(path, f"the folder cannot be read: {os_reason(error)}"))
        return []


def _folders(path: str, names: list[str], findings: list[Finding]) -> list[str]:
    folders = []
    for entry in (os.path.join(path, name) for name in sorted(names, key=natural_order)):
        if os.path.islink(entry) and is_circular(entry):
            message = "the link leads in a circle"
            findings.append(UNREADABLE_PATH.found(entry, message, help="Remove the link.", severity="warning"))
        elif os.path.isdir(entry):
            folders.append(entry)
    return folders


def is_circular(link: str) -> bool:
    """Return whether a link ends at itself, or at a folder that holds it."""
    target = os.path.realpath(link)
    holder = os.path.realpath(os.path.dirname(link))
    return os.path.islink(target) or os.path.commonpath([target, holder]) == target


def result_files_in(folder: str) -> list[str]:
    """Return the files that the official checker takes for a folder's runs, in the file system's order."""
    return _result_files(folder, _entries(folder, []))


def _result_files(path: str, names: list[str]) -> list[str]:
    return [os.path.join(path, name) for name in fnmatch.filter(names, "result_*.txt")]


def _is_log(path: str) -> bool:
    is_named_so = path.endswith((".log", ".log.gz")) and not os.path.basename(path).startswith(".")
    return (is_named_so and os.path.isfile(path)) or holds_records(path)


def holds_records(path: str) -> bool:
    """Return whether a file is a log by its contents, or may be one and cannot be read."""
    if not os.path.isfile(path) or path.endswith(_NOT_LOGS) or os.path.basename(path).startswith("."):
        return False
    try:
        return any(LEGACY_TOKEN in block for _, block in zip(range(_SNIFFED_BLOCKS), read_blocks(path), strict=False))
    except CheckError as error:
        return not isinstance(error, ArchiveError)


def is_leftover(path: str) -> bool:
    """Return whether mlptools set this file aside: an earlier or a parallel run, or a launch's copy of the records."""
    return re.search(r"\.(\d+|parallel-\d+|records)$", path) is not None


def is_a_run(path: str) -> bool:
    """Return whether a result_*.txt is a run, and not something like result_summary.txt."""
    return re.fullmatch(r"result_\d+\.txt", os.path.basename(path)) is not None or holds_records(path)


def results_of(organisation: str, usage: str | None) -> list[ResultFolder]:
    """Return all the result folders of an organisation."""
    return _organisation(organisation, usage).results


def walk(root: str, apart: Collection[str] = ()) -> list[tuple[str, list[str], list[str]]]:
    """Return what os.walk gives, in order, without going into .git or the folders that are checked `apart`."""
    found = []
    for folder, folders, files in os.walk(root) if root not in apart else ():
        refuse_deep(root, folder)
        found.append((folder, sorted(folders), files))
        folders[:] = sorted(name for name in folders if name != ".git" and os.path.join(folder, name) not in apart)
    return found


def refuse_deep(root: str, path: str) -> None:
    """Raise CheckError if a path, which is spelt from `root` on, lies too many folders below it."""
    below = path.removeprefix(root).strip(os.sep).split(os.sep)
    if len(below) > _DEEPEST:
        start = os.path.join(root, *below[:3], "...")
        raise CheckError(f"{start}: its folders are nested deeper than the limit, {_DEEPEST}; move them away")


def file_names_in(walked: list[tuple[str, list[str], list[str]]]) -> set[str]:
    """Return the names of all the files that `walk` found."""
    return {name for _, _, files in walked for name in files}
