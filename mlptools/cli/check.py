"""Give the official verdict on logs, results, organisations or rounds, and name the cause of each failure."""

import argparse
import itertools
import os

from mlptools.check.options import CheckOptions, check_options
from mlptools.check.summary import CheckSummary, check_logs
from mlptools.cli import FAILED, NOT_CHECKED, PASSED, arguments
from mlptools.console import complain, write_all
from mlptools.errors import MlptoolsError
from mlptools.report import terminal
from mlptools.report.formats import Style, formats_with, render
from mlptools.text import nearest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a log, a folder, or - for standard input")
    arguments.add_round(parser)
    parser.add_argument("--config", metavar="FILE", help="start from this rule file, not the round's common.yaml")
    arguments.add_own_rules(parser)
    arguments.add_own_rcps(parser)
    parser.add_argument("--werror", action="store_true", help="fail on the official checker's own warnings")
    amount = parser.add_mutually_exclusive_group()
    amount.add_argument("--quiet", "-q", action="store_true", help="leave warnings and notes out of the output")
    amount.add_argument("--verbose", "-v", action="store_true", help="also list what passes, and routine notes")
    parser.add_argument("--statistics", action="store_true", help="print a tally by rule in place of the findings")
    parser.add_argument("--strict", action=argparse.BooleanOptionalAction, help="exit 1 on any warning")
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="RULE",
        help="silence a rule's warnings and notes; may be repeated",
    )
    parser.add_argument("--follow", "-f", action="store_true", help="watch one growing log until run_stop")
    parser.add_argument(
        "--fail-fast",
        action="store_true",
        help="stop at the first path that fails, or with --follow at the first error",
    )
    arguments.add_format(parser, "check")
    arguments.add_colour(parser)
    arguments.add_folder_options(parser)
    parser.add_argument("--previous", metavar="ROUND_DIR", help="an earlier round, to find resubmitted logs")
    parser.add_argument("--rcp-bypass", action="store_true", help="waive failed RCP checks")
    parser.add_argument("--seed-checker-bypass", action="store_true", help="waive failed seed checks")


def run(args: argparse.Namespace) -> int:
    return check_and_print(args)[0]


def check_and_print(args: argparse.Namespace) -> tuple[int, CheckSummary]:
    """Run the command, and return its exit status with all that it found."""
    arguments.apply_settings(args)
    if args.statistics and args.format != "text":
        raise MlptoolsError(f"--statistics prints text; leave out --format {args.format}, which lists every finding")
    options = check_options(args.ruleset, args.usage, args.config, args.rules, args.werror, args.rcps)
    if args.previous is not None and not any(map(os.path.isdir, args.paths)):
        raise MlptoolsError("--previous compares folders of results, and no PATH is a folder")
    ignored = _known_rules([name for names in args.ignore for name in names.split(",")])
    is_streamed = args.follow and args.format in formats_with("follow") and not args.statistics
    style = Style(
        terminal.painter(args.color), args.quiet, bool(args.strict), is_streamed, args.verbose, args.statistics
    )
    if args.follow:
        from mlptools.cli.following import follow_and_print  # one log does not pay for loading the live check

        summary = follow_and_print(args, options, ignored, style)
    else:
        summary = _check(args, options)
    benchmarks = {log.benchmark for log in summary.logs if log.benchmark}
    if options.rcps and benchmarks and benchmarks.isdisjoint(options.rcps.by_benchmark):
        raise MlptoolsError(options.rcps.why_unused(benchmarks))
    summary.silence(ignored)
    if args.strict and any(finding.severity == "warning" for finding in summary.findings()):
        summary.ok = False
    if args.quiet and not args.strict and args.format != "text":  # text still counts what it leaves out
        summary.keep(lambda finding: finding.severity == "error")
    write_all(render(args.format, "check", summary, style))
    for unchecked in summary.unchecked:
        complain(f"{unchecked.path}: {unchecked.reason}")
    return NOT_CHECKED if summary.unchecked else PASSED if summary.ok else FAILED, summary


def _known_rules(names: list[str]) -> set[str]:
    if names:
        from mlptools.report.catalogue import rules_by_name

        rules = rules_by_name()
        for name in names:
            if name not in rules:
                hint = f"did you mean {meant}?" if (meant := nearest(name, rules)) else "mlptools rules lists them"
                raise MlptoolsError(f"there is no rule {name!r} to ignore; {hint}")
    return set(names)


def _check(args: argparse.Namespace, options: CheckOptions) -> CheckSummary:
    summary, check_folder = CheckSummary(), None
    with terminal.progress_bar("Checking") as advance:
        for is_folder, group in itertools.groupby(args.paths, os.path.isdir):
            paths = list(group)
            for some in [[path] for path in paths] if is_folder or args.fail_fast else [paths]:
                if is_folder:
                    from mlptools.cli.folders import folder_checker

                    check_folder = check_folder or folder_checker(args, options, advance)
                    summary.extend(check_folder(some[0]))
                else:
                    summary.extend(check_logs(some, options, args.jobs, advance))
                if args.fail_fast and not summary.ok:
                    return summary
    return summary
