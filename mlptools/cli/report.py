"""Write one HTML page about a log, a result, an organisation or a round, or one that compares logs or results.

Exits 0 once it is written, whatever the verdict.
"""

import argparse
import os
from collections.abc import Sequence

from msgspec import structs

from mlptools.analysis.sides import read_sides
from mlptools.check.options import check_options
from mlptools.cli import PASSED, arguments
from mlptools.cli.folders import submission_options
from mlptools.cli.output import save
from mlptools.console import write
from mlptools.errors import MlptoolsError, import_extra
from mlptools.report import terminal
from mlptools.report.html.comparison import render_comparison
from mlptools.report.html.page import render_page
from mlptools.submission.advice.known_logs import KnownLogs
from mlptools.submission.check_folders import judge, judge_each_alone
from mlptools.submission.load.discover import ResultFolder
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import read_layout
from mlptools.submission.score.folders import layouts_of, read_each_alone, score_of
from mlptools.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a log, or the folder of a result, an organisation or a round")
    parser.add_argument("others", nargs="*", default=[], metavar="OTHER", help="logs or results to compare with it")
    parser.add_argument("--output", "-o", metavar="FILE", default="report.html", help="the page (default: %(default)s)")
    arguments.add_round(parser)
    arguments.add_own_rules(parser)
    arguments.add_folder_options(parser)
    parser.add_argument("--previous", metavar="ROUND_DIR", help="an earlier round, to find resubmitted logs")


def run(args: argparse.Namespace) -> int:
    arguments.apply_settings(args)
    import_extra("jinja2", "report")
    options = submission_options(args, check_options(args.ruleset, args.usage, rules=args.rules), with_timeline=True)
    if args.others:
        if args.previous is not None:
            raise MlptoolsError("--previous is for a page about one folder, and several paths make a comparison")
        sources = read_sides([args.path, *args.others], options)
        _save(render_comparison(sources), args.output, [source.entry.result.folder for source in sources])
        write(f"wrote {printable(args.output)}\n")
    else:
        _report_on_one(args.path, args.previous, args.output, options)
    return PASSED


def _report_on_one(path: str, previous: str | None, output: str, options: SubmissionOptions) -> None:
    (layout,) = layouts_of([path], options)
    known, earlier = KnownLogs(), []
    if previous is not None:
        if layout.loose:
            why = "holds only loose logs" if os.path.isdir(path) else "is not a folder"
            raise MlptoolsError(f"--previous compares folders of results, and {path} {why}")
        earlier = known.read_previous(previous, options.jobs)
    with terminal.progress_bar("Reading") as advance:
        if layout.loose:
            results = read_each_alone(layout.loose, options, advance)
            summary = judge_each_alone(path, layout, results)
        else:
            results = read_layout(layout, structs.replace(options, for_verdict=True), advance)
            summary = judge(path, layout, results, options, known)
    page = render_page(path, summary, [(result, score_of(result, options)) for result in results], previous)
    _save(page, output, [*(result.folder for result in results), *earlier])
    write(f"{'PASS' if summary.ok else 'FAIL'}: wrote {printable(output)}\n")


def _save(page: str, output: str, read: Sequence[ResultFolder]) -> None:
    save(page.encode(), output, [file for folder in read for file in (*folder.logs, folder.system_file) if file])
