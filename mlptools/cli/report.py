"""Write one HTML page about a log, a result, an organisation or a round, or one that compares logs or results.

Exits 0 once it is written, whatever the verdict.
"""

import argparse
from collections.abc import Sequence

from mlptools.analysis.sides import read_sides
from mlptools.check.options import check_options
from mlptools.check.summary import CheckSummary
from mlptools.cli import PASSED, arguments
from mlptools.cli.folders import submission_options
from mlptools.cli.output import save
from mlptools.console import write
from mlptools.errors import import_extra
from mlptools.report import terminal
from mlptools.report.html.comparison import render_comparison
from mlptools.report.html.page import render_page
from mlptools.submission.check_folders import judge, read_layout
from mlptools.submission.load import Result
from mlptools.submission.options import SubmissionOptions
from mlptools.submission.score_folders import by_benchmark, layouts_of, score_of
from mlptools.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a log, or the folder of a result, an organisation or a round")
    parser.add_argument("others", nargs="*", default=[], metavar="OTHER", help="logs or results to compare with it")
    parser.add_argument("--output", "-o", metavar="FILE", default="report.html", help="the page (default: %(default)s)")
    arguments.add_round(parser)
    arguments.add_own_rules(parser)
    arguments.add_folder_options(parser)


def run(args: argparse.Namespace) -> int:
    arguments.apply_settings(args)
    import_extra("jinja2", "report")
    options = submission_options(args, check_options(args.ruleset, args.usage, rules=args.rules), with_course=True)
    if args.others:
        sources = read_sides([args.path, *args.others], options)
        _save(render_comparison(sources), args.output, [source.entry.result for source in sources])
        write(f"wrote {printable(args.output)}\n")
    else:
        _report_on_one(args.path, args.output, options)
    return PASSED


def _report_on_one(path: str, output: str, options: SubmissionOptions) -> None:
    (layout,) = layouts_of([path], options)
    with terminal.progress_bar("Reading") as advance:
        results = by_benchmark(read_layout(layout, options, advance))
    summary = _each_alone(results) if layout.loose else judge(path, layout, results, options)
    _save(render_page(path, summary, [(result, score_of(result, options)) for result in results]), output, results)
    write(f"{'PASS' if summary.ok else 'FAIL'}: wrote {printable(output)}\n")


def _each_alone(results: Sequence[Result]) -> CheckSummary:
    summary = CheckSummary()
    for result in results:
        for logged in result.runs:
            summary.add_log(logged.result)
    return summary


def _save(page: str, output: str, results: Sequence[Result]) -> None:
    logs = [run.result.path for result in results for run in result.runs]
    save(page.encode(), output, [*logs, *filter(None, (result.folder.system_file for result in results))])
