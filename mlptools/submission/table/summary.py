"""A round's table, with the columns, rows and order of the official summarizer."""

import glob
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from mlptools.errors import CheckError
from mlptools.spec.benchmarks import official_name
from mlptools.spec.rounds import Round
from mlptools.submission.load.discover import SCALINGS, Layout
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import OnProgress, Result, read_layout
from mlptools.submission.load.system import read_json_object
from mlptools.submission.score.folders import layouts_of, score_of
from mlptools.submission.score.result import SCALING_FILE, Score
from mlptools.submission.table.values import (
    LINK_COLUMNS,
    PARALLELISMS,
    PRECISIONS,
    STRONG_METRICS,
    SYSTEM_COLUMNS,
    WEAK_METRICS,
    Value,
    Values,
    result_values,
    system_values,
)
from mlptools.text import listing

_ID_FILE = "privateid.json"


class Row(Struct):
    """What the table says of one system."""

    system: Values
    results: dict[str, Values] = {}  # by benchmark; one with no score is here too

    def under(self, columns: Sequence[str]) -> list[Value]:
        """Return the row's value under each of the summarizer's headings, or None where it has none."""
        values = dict(self.system)
        for benchmark, result in self.results.items():
            values[benchmark] = result.get("time_to_train")
            values |= {f"{benchmark}:{metric}": value for metric, value in result.items()}
        return [values.get(column) for column in columns]


class Table(Struct):
    """A row for each system that has results of one round and one kind of scaling."""

    ruleset: Round
    scaling: str
    columns: list[str]
    metrics: tuple[str, ...]  # which each benchmark has a column for
    rows: list[Row]


class Note(Struct, frozen=True):
    path: str
    message: str


class Tables(Struct):
    tables: list[Table] = []
    notes: list[Note] = []  # on all that is left out, has no score, or should not be taken as it stands
    inputs: list[str] = []  # the files that the tables rest on


class _System(NamedTuple):
    ruleset: Round
    organisation: str
    name: str

    @property
    def folder(self) -> str:
        return os.path.join(self.organisation, "results", self.name)

    @property
    def file(self) -> str:
        return os.path.join(self.organisation, "systems", f"{self.name}.json")


def read_tables(paths: Sequence[str], options: SubmissionOptions, detailed: bool, on_progress: OnProgress) -> Tables:
    """Return the tables of the results under some paths. Raise CheckError if they would have no row."""
    layout = joined(layouts_of(paths, options))
    results = read_layout(layout, options, on_progress)
    notes = layout_notes(layout)
    by_system = _by_system(layout, results, notes)
    rows: dict[Round, dict[str, list[Row]]] = {}
    for system, own in by_system.items():
        for scaling, row in _rows(system, own, options, notes).items():
            rows.setdefault(system.ruleset, {each: [] for each in SCALINGS})[scaling].append(row)
    if not rows:
        why = f"{notes[0].path}: {notes[0].message}" if notes else "no system has results"
        raise CheckError(f"there is no row for a table; {why}")
    tables = [
        _table(ruleset, scaling, own, detailed)
        for ruleset in sorted(rows, key=str)
        for scaling, own in rows[ruleset].items()
        if own or scaling == "strong"  # as officially, a round begins with that header
    ]
    return Tables(tables, notes, list(_inputs(list(by_system), results)))


def layout_notes(layout: Layout) -> list[Note]:
    """Return a note on each folder that could not be read."""
    faults = layout.findings + [finding for each in layout.organisations for finding in each.findings]
    return [Note(finding.path, finding.message) for finding in faults]


def joined(layouts: Sequence[Layout]) -> Layout:
    """Return one layout with each folder once, so that organisations named one by one share their round."""
    organisations = {os.path.abspath(each.path): each for layout in layouts for each in layout.organisations}
    inside = {os.path.abspath(folder.path) for each in organisations.values() for folder in each.results}
    results = {os.path.abspath(folder.path): folder for layout in layouts for folder in layout.results}
    return Layout(
        organisations=list(organisations.values()),
        results=[folder for path, folder in results.items() if path not in inside],
        loose=[folder for layout in layouts for folder in layout.loose],
        findings=[finding for layout in layouts for finding in layout.findings],
    )


def _by_system(layout: Layout, results: Sequence[Result], notes: list[Note]) -> dict[_System, list[Result]]:
    """Group results by system. As officially, a system whose folder holds no result is there too."""
    by_system: dict[_System, list[Result]] = {}
    for result in results:
        folder = result.folder
        if folder.organisation and folder.system_folder:
            name = os.path.basename(os.path.abspath(folder.system_folder))
            by_system.setdefault(_System(result.ruleset, os.path.normpath(folder.organisation), name), []).append(
                result
            )
        else:
            message = "left out: it is not in an organisation's results/<system>/, beside systems/; try mlptools score"
            notes.append(Note(folder.path, message))
    rounds = {system.organisation: system.ruleset for system in by_system}
    for path in (os.path.normpath(organisation.path) for organisation in layout.organisations):
        if path not in rounds:
            notes.append(Note(path, "left out: it has no results"))
            continue
        for folder_path in sorted(glob.glob("*/", root_dir=os.path.join(path, "results"))):
            by_system.setdefault(_System(rounds[path], path, os.path.dirname(folder_path)), [])
    return by_system


def _rows(system: _System, results: Sequence[Result], options: SubmissionOptions, notes: list[Note]) -> dict[str, Row]:
    """Return a system's row for each kind of scaling that it has."""
    values = _description(system, notes)
    if values is None:
        return {}
    ruleset = system.ruleset
    rows = {} if ruleset.has_weak_scaling else {"strong": Row(values)}
    if not results:
        notes.append(Note(system.folder, "it holds no result"))
    for result in results:
        path, benchmark = result.folder.path, official_name(result.folder.name)
        scaling = result.folder.scaling if ruleset.has_weak_scaling else "strong"
        if scaling is None:
            notes.append(Note(path, "left out: it is under neither strong/ nor weak/"))
        elif benchmark not in ruleset.benchmarks:
            notes.append(Note(path, f"left out: its name is not that of a benchmark of {ruleset}"))
        elif benchmark in rows.setdefault(scaling, Row(values)).results:
            notes.append(Note(path, f"left out: the system has another folder for {benchmark}"))
        else:
            score = score_of(result, options)
            rows[scaling].results[benchmark] = result_values(result, score)
            notes += [Note(path, message) for message in _caveats(score)]
    return rows


def _description(system: _System, notes: list[Note]) -> Values | None:
    try:
        contents = read_json_object(system.file)
    except ValueError as error:
        notes.append(Note(system.folder, f"left out: {system.file} cannot be used: {error}"))
        return None
    id_file, private_id = os.path.join(system.folder, _ID_FILE), None
    try:
        private_id = read_json_object(id_file).get("private_id") if os.path.lexists(id_file) else None
    except ValueError as error:
        notes.append(Note(id_file, f"no private_id: {error}"))
    values = system_values(contents, system.file, private_id, system.ruleset)
    if lacking := [name for name in SYSTEM_COLUMNS if values[name] is None]:
        notes.append(Note(system.file, f"its fields give no {listing(lacking, 'or', len(lacking))}"))
    return values


def _caveats(score: Score) -> Iterator[str]:
    if score.scaling_source == "rcp" and score.minutes is not None:
        yield f"it has no {SCALING_FILE}, so it is scaled by the RCP check's factor, {score.scaling_factor:.7g}"
    if score.rcp.verdict == "fail" and score.minutes is not None and not score.throughput:
        yield f"the RCP check fails{' (waived)' if score.rcp.waived else ''}: {score.rcp.explanation}"
    yield from score.notes


def _table(ruleset: Round, scaling: str, rows: list[Row], detailed: bool) -> Table:
    def by_benchmark(metrics: Sequence[str]) -> list[str]:
        return [f"{benchmark}:{metric}" for benchmark in ruleset.benchmarks for metric in metrics]

    figures = WEAK_METRICS if scaling == "weak" else STRONG_METRICS if detailed else ()
    settings = (*PRECISIONS, *PARALLELISMS) if detailed and ruleset.logs_precision else ()
    columns = [*SYSTEM_COLUMNS, *(by_benchmark(figures) or ruleset.benchmarks), *LINK_COLUMNS, *by_benchmark(settings)]
    in_order = sorted(rows, key=lambda row: list(map(_rank, row.under(columns))))
    return Table(ruleset, scaling, columns, (*(figures or ["time_to_train"]), *settings), in_order)


def _rank(value: Value) -> tuple[bool, bool, Value]:
    """Return a sort key that puts empty cells last, as the summarizer does."""
    return value is None, isinstance(value, str), value


def _inputs(systems: Sequence[_System], results: Sequence[Result]) -> Iterator[str]:
    for system in systems:
        yield system.file
        yield from (os.path.join(system.folder, name) for name in (_ID_FILE, "package_checker_params"))
    for folder in (result.folder for result in results):
        yield from folder.logs
        yield from (os.path.join(folder.path, name) for name in (SCALING_FILE, "package_checker_params"))
        yield from glob.glob(os.path.join(glob.escape(folder.path), "power", "*", "*"))
