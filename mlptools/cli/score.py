"""Score results as the official summarizer does. Exits 1 if a result has no score or fails the RCP check.

With --format rcp, write their runs as reference convergence points instead, and exit 1 if those cannot serve as such.
"""

import argparse

from mlptools.check.options import check_options
from mlptools.cli import FAILED, NOT_CHECKED, PASSED, arguments
from mlptools.cli.folders import submission_options
from mlptools.console import complain, write_all
from mlptools.errors import CheckError, MlptoolsError
from mlptools.report import terminal
from mlptools.report.formats import Style, render
from mlptools.submission.load.results import Result
from mlptools.submission.rcp.entries import new_rcps
from mlptools.submission.score.folders import results_in, score_of, write_scaling


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="logs, or a folder with any number of results")
    arguments.add_round(parser)
    arguments.add_own_rules(parser)
    arguments.add_own_rcps(parser)
    arguments.add_format(parser, "score")
    arguments.add_colour(parser)
    arguments.add_folder_options(parser)
    parser.add_argument("--write-scaling", action="store_true", help="write the RCP factor to scaling.json")
    parser.add_argument("--force", action="store_true", help="let --write-scaling replace a different value")


def run(args: argparse.Namespace) -> int:
    arguments.apply_settings(args)
    if args.force and not args.write_scaling:
        raise MlptoolsError("--force goes with --write-scaling")
    if args.write_scaling and args.rcps is not None:
        raise MlptoolsError("--write-scaling writes the official factor; leave out --rcps")
    if args.format == "rcp" and (args.write_scaling or args.rcps is not None):
        raise MlptoolsError("--format rcp writes references and scores nothing; leave out --rcps and --write-scaling")
    options = submission_options(args, check_options(args.ruleset, args.usage, rules=args.rules, rcps=args.rcps))
    with terminal.progress_bar("Reading") as advance:
        results = results_in(args.paths, options, advance)
    if args.format == "rcp":
        return _write_rcps(results)
    scores = [score_of(result, options) for result in results]
    if options.logs.rcps and not any(score.own_rcps for score in scores):
        raise MlptoolsError(options.logs.rcps.why_unused(score.benchmark for score in scores))

    is_refused = False
    for score in scores if args.write_scaling else ():
        try:
            complain(f"{score.path}: {write_scaling(score, args.force)}")
        except CheckError as error:
            complain(str(error))
            is_refused = True

    write_all(render(args.format, "score", scores, Style(terminal.painter(args.color))))
    submitted = [score.to_submit for score in scores]
    is_good = all(each.minutes is not None and (each.rcp.verdict != "fail" or each.rcp.waived) for each in submitted)
    return NOT_CHECKED if is_refused else PASSED if is_good else FAILED


def _write_rcps(results: list[Result]) -> int:
    made = new_rcps(results)
    if made.entries:
        write_all(render("rcp", "score", made, Style()))
    for message in (*made.notes, *made.faults):
        complain(message)
    if not made.entries:
        raise MlptoolsError("no run has converged, so there is no reference to write")
    return FAILED if made.faults else PASSED
