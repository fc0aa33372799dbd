"""The table of output formats. A format is a module of this package, imported only when it is asked for.

For each output that the table gives it, the module has a function of that name. The function takes the output's
subject and a `Style`, and returns or yields pieces of text, line ends included:

- `check(summary, style)`, for a `CheckSummary`
- `follow(finding, style)`, for a `Finding` of a growing log. A format without it prints only at the end.
- `score(scores, style)`, for a sequence of `Score`. The format "rcp" takes `NewRcps` instead.
- `compare(comparison, style)`, for a `Comparison`
- `rules(overview, style)`, for an `Overview`
- `table(tables, style)`, for `Tables`. A format that only a file can hold gives pieces of bytes.
- `runs(runs, style)`, for `RunRows`, likewise
"""

import importlib
from collections.abc import Iterable

from msgspec import Struct

from mlptools.report.terminal import Paint, unpainted

OUTPUTS_BY_FORMAT = {
    "text": ("check", "follow", "score", "compare", "table", "runs", "rules"),
    "json": ("check", "score", "compare", "table", "runs", "rules"),
    "csv": ("score", "table", "runs"),
    "xlsx": ("table", "runs"),
    "rcp": ("score",),
    "github": ("check", "follow"),
    "junit": ("check",),
}


class Style(Struct, frozen=True):
    """What the command's flags ask of its output."""

    paint: Paint = unpainted
    quiet: bool = False
    strict: bool = False
    followed: bool = False  # the format's `follow` has already printed the findings
    verbose: bool = False
    statistics: bool = False


def official_label(why_not_official: str | None) -> str:
    """Return the words that follow a verdict which is not the official one."""
    return f" (not official: {why_not_official})" if why_not_official else ""


def formats_with(output: str) -> list[str]:
    """Return the names of the formats that can print an output, such as "score"."""
    return [name for name, outputs in OUTPUTS_BY_FORMAT.items() if output in outputs]


def render(format: str, output: str, subject: object, style: Style) -> Iterable[str]:
    """Return the pieces of text that show an output's subject in a format."""
    pieces: Iterable[str] = getattr(importlib.import_module(f"mlptools.report.{format}"), output)(subject, style)
    return pieces


def render_file(format: str, output: str, subject: object) -> bytes:
    """Return the contents of a file that shows an output's subject in a format."""
    pieces: Iterable[str | bytes] = render(format, output, subject, Style())
    return b"".join(piece.encode() if isinstance(piece, str) else piece for piece in pieces)
