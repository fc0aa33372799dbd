"""Colour and progress bars, which only a terminal gets."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TextIO

_STYLES = {
    "error": "1;31",
    "fail": "1;31",
    "warning": "1;33",
    "tolerated error": "33",
    "note": "36",
    "pass": "1;32",
    "bold": "1",
    "dim": "2",
}
_PATIENCE_SECONDS = 0.3  # quicker work shows no bar, and never imports rich

Paint = Callable[[str, str], str]


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def painter(choice: str = "auto") -> Paint:
    """Return a function that colours text by style if --color, the environment and stdout allow it."""
    wanted = not os.environ.get("NO_COLOR") and (bool(os.environ.get("FORCE_COLOR")) or is_terminal(sys.stdout))
    if choice == "always" or (choice == "auto" and wanted):
        return lambda text, style: f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
    return unpainted


def unpainted(text: str, style: str) -> str:
    """Return the text as it is, for output without colour."""
    return text


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal if the work is slow. Give a function to call after each item, with the total."""
    began, done, is_wanted = time.monotonic(), 0, is_terminal(sys.stderr)
    bar: Any = None

    def advance(total: int) -> None:
        nonlocal bar, done
        done += 1
        if bar is None and is_wanted and time.monotonic() - began > _PATIENCE_SECONDS:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(label, total=total, completed=done)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], total=total, completed=done)
        if done == total:
            done = 0

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()
