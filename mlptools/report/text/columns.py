"""Lay out rows of text in columns."""

from collections.abc import Iterator, Sequence

from mlptools.report.terminal import Paint


def labelled_lines(rows: Sequence[Sequence[str]], paint: Paint) -> Iterator[str]:
    """Yield a dim header and the other rows, each with its label at the left and its figures aligned at the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for index, (label, *cells) in enumerate(rows):
        line = "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        yield line if index else paint(line, "dim")
