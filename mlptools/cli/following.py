"""Print what `check --follow` learns of a log while it grows."""

import argparse
import os
import sys
from collections.abc import Collection

from mlptools.check.advice.logged_values import is_of_divergence
from mlptools.check.advice.unfinished_runs import MAY_HANG
from mlptools.check.findings import Finding
from mlptools.check.live import ForecastUpdate, Progress, follow
from mlptools.check.log import LogResult
from mlptools.check.options import CheckOptions
from mlptools.check.summary import CheckSummary, Unchecked, is_silenced
from mlptools.console import complain, write_all
from mlptools.errors import CheckError, MlptoolsError
from mlptools.records.follow import Pause
from mlptools.records.reader import STANDARD_INPUT
from mlptools.report import terminal
from mlptools.report.formats import Style, render
from mlptools.report.text.checks import forecast_line, progress_line


def follow_and_print(
    args: argparse.Namespace, options: CheckOptions, ignored: Collection[str], style: Style
) -> CheckSummary:
    """Print one log's findings and progress as they come, and return its verdict once it has ended."""
    path = args.paths[0]
    if len(args.paths) > 1 or (path != STANDARD_INPUT and os.path.isdir(path)):
        raise MlptoolsError("--follow watches one log")
    summary, is_waiting = CheckSummary(), False

    def stops(finding: Finding) -> bool:
        is_fatal = finding.severity == "error" or (style.strict and finding.severity == "warning")
        is_fatal = is_fatal or is_of_divergence(finding)
        return args.fail_fast and is_fatal and not is_silenced(finding, ignored)

    try:
        for event in follow(path, options, stops):
            if isinstance(event, LogResult):
                summary.add_log(event)
            elif isinstance(event, Finding):
                if not is_silenced(event, ignored):
                    _print_finding(event, args.format, style)
            elif isinstance(event, Pause):
                if event is Pause.REPLACED:
                    complain(f"{path} was replaced; starting again")
                elif not is_waiting:
                    complain(f"waiting for {path}")
                is_waiting = event is Pause.ABSENT
            elif not style.quiet:
                print(_status_line(event), file=sys.stderr, flush=True)
    except CheckError as error:
        summary.add_unchecked(Unchecked(path, str(error)))
    return summary


def _print_finding(finding: Finding, format: str, style: Style) -> None:
    if style.quiet and finding.severity != "error":
        return
    if style.followed:
        write_all(render(format, "follow", finding, style))
    elif finding.rule == MAY_HANG.name:
        complain(f"{finding.place}: warning: {finding.message}")  # a document at the end would come too late


def _status_line(news: Progress | ForecastUpdate) -> str:
    if isinstance(news, Progress):
        return progress_line(news, terminal.is_terminal(sys.stderr))
    return forecast_line(news.pace, news.forecast)
