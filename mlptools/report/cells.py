"""Text for a spreadsheet's cell."""

import re

from mlptools.text import printable

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def cell_text(text: str) -> str:
    """Spell out what would steer a terminal or cannot be encoded. A cell may hold tabs, line feeds and any space."""
    return _CONTROLS.sub(lambda match: printable(match[0]), text)
