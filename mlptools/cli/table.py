"""Make a round's table, with the columns and values of the official summarizer, or a table of all runs.

Exits 0 once it is written. What is left out, has no score or fails the RCP check is named on standard error.
"""

import argparse
import itertools
import os
from collections.abc import Iterator, Sequence

from mlptools.analysis.run_rows import read_run_rows
from mlptools.check.options import check_options
from mlptools.cli import PASSED, arguments
from mlptools.cli.folders import submission_options
from mlptools.cli.output import save
from mlptools.console import complain, write, write_all
from mlptools.errors import MlptoolsError, import_extra
from mlptools.report import terminal
from mlptools.report.formats import Style, formats_with, render, render_file
from mlptools.submission.table.summary import Note, Tables, read_tables
from mlptools.text import count, printable

_MOST_REMARKS = 3  # on one path; a fault in its power logs has a note for each run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a round's folder, an organisation's or a result's")
    help = "add energy, batch size, samples to converge, and the RCP result and factor"
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--detailed", action="store_true", help=help)
    help = "give a row for each run with its pace and settings; PATH may also be a log, or a folder of logs"
    kinds.add_argument("--runs", action="store_true", help=help)
    parser.add_argument(
        "--format", choices=formats_with("table"), help="output format (default: by FILE's ending, else text)"
    )
    parser.add_argument("--output", "-o", metavar="FILE", help="the file to write (default: standard output)")
    arguments.add_round(parser)
    arguments.add_colour(parser)
    arguments.add_folder_options(parser)


def run(args: argparse.Namespace) -> int:
    format = _format(args.format, args.output)
    arguments.apply_settings(args)
    options = submission_options(args, check_options(args.ruleset, args.usage))
    output = "runs" if args.runs else "table"
    with terminal.progress_bar("Reading") as advance:
        found = (
            read_run_rows(args.paths, options, advance)
            if args.runs
            else read_tables(args.paths, options, args.detailed, advance)
        )

    remarks = list(_remarks(found.notes))
    if isinstance(found, Tables) and args.detailed and format == "csv":
        if weak := sum(len(table.rows) for table in found.tables if table.scaling == "weak"):
            remarks.append(f"the detailed CSV has no weak scaling; the plain one has {count(weak, 'row')} of it")
        found.tables = [table for table in found.tables if table.scaling != "weak"]
    if args.output is None:
        write_all(render(format, output, found, Style(terminal.painter(args.color))))
    else:
        save(render_file(format, output, found), args.output, found.inputs)
        if os.path.isfile(args.output):
            write(f"wrote {printable(args.output)}\n")
    for remark in remarks:
        complain(remark)
    return PASSED


def _format(asked: str | None, output: str | None) -> str:
    ending = os.path.splitext(output or "")[1].removeprefix(".").lower()
    format = asked or (ending if ending in formats_with("table") else "text")
    if format == "xlsx":
        if output is None:
            raise MlptoolsError("a workbook needs a file: add -o FILE.xlsx")
        import_extra("xlsxwriter", "xlsx")
    return format


def _remarks(notes: Sequence[Note]) -> Iterator[str]:
    for path, group in itertools.groupby(notes, lambda note: note.path):
        messages = [note.message for note in group]
        yield from (f"{path}: {message}" for message in messages[:_MOST_REMARKS])
        if more := messages[_MOST_REMARKS:]:
            yield f"{path}: {count(len(more), 'more note')}, which --format json gives"
