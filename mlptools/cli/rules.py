"""Print what a benchmark must log, explain one of mlptools' rules, or list the rounds and benchmarks."""

import argparse
from collections.abc import Iterable

from mlptools.check.plan.overview import Overview, overview, overview_for
from mlptools.check.plan.solver import Subject
from mlptools.cli import PASSED, arguments
from mlptools.console import write_all
from mlptools.errors import MlptoolsError
from mlptools.report import catalogue
from mlptools.report.formats import Style, render
from mlptools.spec import rounds
from mlptools.spec.own_rcps import read_own_rcps
from mlptools.text import nearest

_MOST_ROWS = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        metavar="BENCHMARK|RULE",
        help="a benchmark or a finding's rule (default: list the rounds and benchmarks)",
    )
    arguments.add_round(parser)
    parser.add_argument(
        "--division", choices=("closed", "open"), default="closed", help="whose rules to print (default: closed)"
    )
    size = parser.add_mutually_exclusive_group()
    help = "print the values, the evaluations, the RCP and the reference's hyperparameters at this global batch size"
    size.add_argument("--batch-size", type=arguments.positive, metavar="N", help=help)
    help = "list the legal batch sizes that divide among this many accelerators"
    size.add_argument("--accelerators", type=arguments.positive, metavar="N", help=help)
    arguments.add_own_rcps(parser)
    arguments.add_format(parser, "rules")


def run(args: argparse.Namespace) -> int:
    arguments.apply_settings(args)
    if args.name and (rounds.rounds_with(args.name) or rounds.lacks_benchmark(args.name)):
        write_all(render(args.format, "rules", _overview(args), Style()))
    else:
        write_all([f"{line}\n" for line in _catalogue_lines(args)])
    return PASSED


def _overview(args: argparse.Namespace) -> Overview:
    own = None if args.rcps is None else read_own_rcps(args.rcps)
    subject = Subject(rounds.having(args.name, args.ruleset, args.usage)[-1], args.name, args.division, own)
    if own and not subject.rcps.own_path:
        raise MlptoolsError(own.why_unused([args.name]))
    if args.accelerators:
        return overview_for(subject, args.accelerators, _MOST_ROWS if args.format == "text" else None)
    return overview(subject, args.batch_size)


def _catalogue_lines(args: argparse.Namespace) -> Iterable[str]:
    rules = catalogue.rules_by_name()
    if args.name is not None and args.name not in rules:
        meant = nearest(args.name, [*rules, *(name for each in rounds.installed() for name in each.benchmarks)])
        hint = f"the nearest is {meant}" if meant else "mlptools rules lists them"
        raise MlptoolsError(f"{args.name} is neither a benchmark nor a rule; {hint}")
    given = {"--format": args.format != "text", "--accelerators": args.accelerators, "--rcps": args.rcps}
    given["--batch-size"] = args.batch_size and args.name is None
    if flag := next(filter(given.get, given), None):
        raise MlptoolsError(f"{flag} goes with a benchmark's name")
    return [catalogue.rule_text(rules[args.name])] if args.name else catalogue.overview_lines(args.ruleset, args.usage)
