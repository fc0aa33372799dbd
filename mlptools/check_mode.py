"""Decide what is done about a run that will be refused: "warn", "strict" or "off"."""

from mlptools import environment, settings
from mlptools.errors import MlptoolsError

_MODES = ("warn", "strict", "off")

_attached: str | None = None


def check_mode(given: str | None = None) -> str:
    """Return the mode that is given, else that of `attach`, of the variable or of the settings, else "warn"."""
    if given is not None:
        if given not in _MODES:
            raise ValueError(f"check is {given!r}, expected 'warn', 'strict' or 'off'")
        return given
    if _attached:
        return _attached
    text = environment.read(environment.CHECK).lower()
    if not text:
        return "strict" if settings.read_in_job().get("strict") else "warn"
    mode = {"1": "warn", "0": "off"}.get(text, text)
    if mode not in _MODES:
        raise MlptoolsError(f"{environment.CHECK} is {text!r}, expected warn, strict or off")
    return mode


def mode_if_asked() -> str:
    """Return the mode for single records, such as ssd_print's: "off", unless `attach` or the variable asks for one."""
    return check_mode() if _attached or environment.read(environment.CHECK) else "off"


def attach_mode(given: str | None) -> None:
    """Choose the mode for all of this process's calls that give none."""
    global _attached
    _attached = check_mode(given)
