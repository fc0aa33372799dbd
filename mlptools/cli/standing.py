"""Judging a series of runs as they end, for `mlptools launch --runs`."""

from collections.abc import Iterable

from mlptools.check.options import CheckOptions
from mlptools.check.summary import CheckSummary, check_logs
from mlptools.cli import complain, write_all
from mlptools.errors import MlptoolsError
from mlptools.report import checks, terminal


class SeriesJudge:
    """Checks each run of a series of `runs` in `folder`, and prints what it finds."""

    def __init__(self, folder: str, runs: int, options: CheckOptions) -> None:
        self._folder = folder
        self._runs = runs
        self._options = options
        self._summary = CheckSummary()
        self._paint = terminal.painter()

    def add(self, log: str) -> bool:
        """Check one more run, and return False if --fail-fast should stop the series here."""
        checked = check_logs([log], self._options, 1, lambda _: None)
        self._summary.extend(checked)
        for result in checked.logs:
            lines = [line for finding in result.findings for line in checks.finding_lines(finding, self._paint)]
            _show([*lines, checks.verdict_line(result, self._paint)])
        for unchecked in checked.unchecked:
            complain(f"{unchecked.path}: {unchecked.reason}")
        return checked.ok

    def conclude(self) -> bool:
        """Print the verdict on the series, and return whether it passes."""
        write_all(f"{line}\n" for line in checks.closing_lines(self._summary, self._paint, strict=False))
        return self._summary.ok


def _show(lines: Iterable[str]) -> None:
    try:
        write_all(f"{line}\n" for line in lines)
    except MlptoolsError as error:  # no reason to give up the runs to come
        complain(str(error))
