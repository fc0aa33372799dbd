"""Say which of several logs or results is faster, and split each gap to the first into its causes.

A run that is not finished, or a folder without a score, is projected from its pace.
"""

import argparse

from mlptools.analysis.compare import compare_sources
from mlptools.analysis.sides import read_sides
from mlptools.check.options import check_options
from mlptools.cli import FAILED, PASSED, arguments
from mlptools.cli.folders import submission_options
from mlptools.console import write_all
from mlptools.report import terminal
from mlptools.report.formats import Style, render


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a log or a result's folder")
    parser.add_argument("others", nargs="+", metavar="B", help="those to compare with it")
    help = "exit 1 if a later side is broken, or slower than A by more than this and the noise of their steps"
    parser.add_argument("--fail-if-slower", type=arguments.percent, metavar="PERCENT", help=help)
    arguments.add_round(parser)
    arguments.add_own_rules(parser)
    arguments.add_format(parser, "compare")
    arguments.add_colour(parser)
    arguments.add_folder_options(parser)


def run(args: argparse.Namespace) -> int:
    arguments.apply_settings(args)
    options = submission_options(args, check_options(args.ruleset, args.usage, rules=args.rules))
    comparison = compare_sources(read_sides([args.first, *args.others], options), args.fail_if_slower)
    write_all(render(args.format, "compare", comparison, Style(terminal.painter(args.color))))
    return FAILED if any(gap.fails_gate for gap in comparison.gaps) else PASSED
