"""Values and text for a spreadsheet's cell."""

import json
import re
from typing import Any

from mlptools.submission.table.values import Value
from mlptools.text import is_finite, is_number, printable

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def cell_of(value: Any) -> Value:
    """Return a logged value as a cell: a finite number or a text as it is, and anything else as JSON."""
    is_plain = value is None or isinstance(value, str) or (is_number(value) and is_finite(value))
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def cell_text(text: str) -> str:
    """Spell out what would steer a terminal or cannot be encoded. A cell may hold tabs, line feeds and any space."""
    return _CONTROLS.sub(lambda match: printable(match[0]), text)
