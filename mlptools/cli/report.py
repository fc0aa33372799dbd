"""Write one HTML page about a log, a result or an organisation. Exits 0 once it is written, whatever the verdict."""

import argparse
import os

from mlptools.check.options import check_options
from mlptools.check.summary import CheckSummary
from mlptools.cli import PASSED, arguments, write
from mlptools.cli.folders import submission_options
from mlptools.errors import MlptoolsError, import_extra, os_reason
from mlptools.report import terminal
from mlptools.report.html.page import render_page
from mlptools.submission.check_folders import judge, read_layout
from mlptools.submission.score_folders import by_benchmark, layouts_of, score_of
from mlptools.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH")
    parser.add_argument("--output", "-o", metavar="FILE", default="report.html", help="(default: %(default)s)")
    arguments.add_round(parser)
    arguments.add_own_rules(parser)
    arguments.add_folder_options(parser)


def run(args: argparse.Namespace) -> int:
    arguments.apply_settings(args)
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report")
    options = submission_options(args, check_options(args.ruleset, args.usage, rules=args.rules), with_course=True)
    (layout,) = layouts_of([args.path], options)
    with terminal.progress_bar("Reading") as advance:
        results = by_benchmark(read_layout(layout, options, advance))
    logs = [run.result for result in results for run in result.runs]
    if os.path.exists(args.output) and any(os.path.realpath(log.path) == os.path.realpath(args.output) for log in logs):
        raise MlptoolsError(f"{args.output} is one of the logs; choose another name for the page")
    summary = (
        CheckSummary(all(log.ok for log in logs), logs) if layout.loose else judge(args.path, layout, results, options)
    )

    page = render_page(args.path, summary, [(result, score_of(result, options)) for result in results])
    try:
        with open(args.output, "w", encoding="utf-8") as file:
            file.write(page)
    except OSError as error:
        raise MlptoolsError(f"cannot write {args.output}: {os_reason(error)}") from None
    write(f"{'PASS' if summary.ok else 'FAIL'}: wrote {printable(args.output)}\n")
    return PASSED
