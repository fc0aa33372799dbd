"""The user's settings for mlptools, from the environment."""

import math
import os

from mlptools import messages
from mlptools.errors import MlptoolsError

MODE_VARIABLE = "MLPTOOLS_CHECK"
WAIT_VARIABLE = "MLPTOOLS_WAIT_SECONDS"
MODES = ("warn", "strict", "off")


def check_mode() -> str:
    """Return what to do about a run that is certain to be refused: "warn", "strict" or "off"."""
    text = os.environ.get(MODE_VARIABLE, "").strip().lower()
    mode = {"": "warn", "1": "warn", "0": "off"}.get(text, text)
    if mode not in MODES:
        raise MlptoolsError(f"{MODE_VARIABLE} is {text!r}, expected warn, strict or off")
    return mode


def wait_seconds() -> float:
    """Return how long the logger waits for other ranks before it says where it is waiting."""
    text, usual = os.environ.get(WAIT_VARIABLE, "").strip(), 60.0
    try:
        seconds = float(text or usual)
    except ValueError:
        seconds = math.nan
    if seconds > 0:
        return seconds
    messages.warn_once(f"{WAIT_VARIABLE} is {text!r}, expected a number above 0; {usual:g} is used")
    return usual
