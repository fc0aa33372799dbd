"""The user's settings for mlptools, from the environment."""

import os

from mlptools.errors import MlptoolsError

MODE_VARIABLE = "MLPTOOLS_CHECK"
MODES = ("warn", "strict", "off")


def check_mode() -> str:
    """Return what to do about a run that is certain to be refused: "warn", "strict" or "off"."""
    text = os.environ.get(MODE_VARIABLE, "").strip().lower()
    mode = {"": "warn", "1": "warn", "0": "off"}.get(text, text)
    if mode not in MODES:
        raise MlptoolsError(f"{MODE_VARIABLE} is {text!r}, expected warn, strict or off")
    return mode
