"""Reference convergence points in the official format."""

import json
from collections.abc import Iterator

from mlptools.report.formats import Style
from mlptools.submission.rcp.entries import NewRcps


def score(made: NewRcps, style: Style) -> Iterator[str]:
    """Yield a file that --rcps and the official checker's --custom_rcps read."""
    yield json.dumps(made.entries, indent=2) + "\n"
