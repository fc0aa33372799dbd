"""Give the official verdict on logs, results, organisations or rounds, and name the cause of each failure."""

import argparse
import itertools
import os
import sys
from collections.abc import Collection

from mlptools.check.findings import Finding
from mlptools.check.log import LogResult
from mlptools.check.options import CheckOptions, check_options
from mlptools.check.summary import CheckSummary, Unchecked, check_logs, is_silenced
from mlptools.cli import FAILED, NOT_CHECKED, PASSED, arguments
from mlptools.console import complain, write_all
from mlptools.errors import CheckError, MlptoolsError
from mlptools.records.reader import STANDARD_INPUT
from mlptools.report import terminal
from mlptools.report.formats import Style, formats_with, render
from mlptools.text import nearest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a log, a folder, or - for standard input")
    arguments.add_round(parser)
    parser.add_argument("--config", metavar="FILE", help="start from this rule file, not the round's common.yaml")
    arguments.add_own_rules(parser)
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
    options = check_options(args.ruleset, args.usage, args.config, args.rules, args.werror)
    if args.previous is not None and not any(map(os.path.isdir, args.paths)):
        raise MlptoolsError("--previous compares folders of results, and no PATH is a folder")
    ignored = _known_rules([name for names in args.ignore for name in names.split(",")])
    is_streamed = args.follow and args.format in formats_with("follow") and not args.statistics
    style = Style(
        terminal.painter(args.color), args.quiet, bool(args.strict), is_streamed, args.verbose, args.statistics
    )
    summary = _follow(args, options, ignored, style) if args.follow else _check(args, options)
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


def _follow(args: argparse.Namespace, options: CheckOptions, ignored: Collection[str], style: Style) -> CheckSummary:
    from mlptools.check.advice.unfinished_runs import MAY_HANG
    from mlptools.check.live import ForecastUpdate, Progress, follow
    from mlptools.records.follow import Pause
    from mlptools.report.text.checks import forecast_line, progress_line

    path = args.paths[0]
    if len(args.paths) > 1 or (path != STANDARD_INPUT and os.path.isdir(path)):
        raise MlptoolsError("--follow watches one log")
    summary, is_waiting = CheckSummary(), False

    def stops(finding: Finding) -> bool:
        is_fatal = finding.severity == "error" or (bool(args.strict) and finding.severity == "warning")
        return args.fail_fast and is_fatal and not is_silenced(finding, ignored)

    try:
        for event in follow(path, options, stops):
            if isinstance(event, LogResult):
                summary.add_log(event)
            elif isinstance(event, Progress):
                if not args.quiet:
                    print(progress_line(event, terminal.is_terminal(sys.stderr)), file=sys.stderr, flush=True)
            elif isinstance(event, ForecastUpdate):
                if not args.quiet:
                    print(forecast_line(event.pace, event.forecast), file=sys.stderr, flush=True)
            elif isinstance(event, Pause):
                if event is Pause.REPLACED or not is_waiting:
                    complain(
                        f"{path} was replaced; starting again" if event is Pause.REPLACED else f"waiting for {path}"
                    )
                is_waiting = event is Pause.ABSENT
            elif style.followed and not is_silenced(event, ignored) and not (args.quiet and event.severity != "error"):
                write_all(render(args.format, "follow", event, style))
            elif event.rule == MAY_HANG.name and not is_silenced(event, ignored) and not args.quiet:
                complain(f"{event.place}: warning: {event.message}")  # a document at the end would come too late
    except CheckError as error:
        summary.add_unchecked(Unchecked(path, str(error)))
    return summary
