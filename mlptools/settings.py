"""The user's settings for training code and the command line alike: the environment, then pyproject.toml."""

import math
import os
import sys
from typing import Any

from mlptools import environment, messages
from mlptools.errors import MlptoolsError, os_reason
from mlptools.text import listing, nearest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


_SETTING_TYPES = {"ignore": list, "strict": bool, "ruleset": str, "usage": str}


def read() -> dict[str, Any]:
    """Return the settings that are made. Raise MlptoolsError if their file cannot be used."""
    return _from_nearest_file() | _from_environment()


def read_in_job() -> dict[str, Any]:
    """Return the settings as `read` does, but only warn of a file that cannot be used, which must not end a job."""
    try:
        return read()
    except MlptoolsError as error:
        messages.warn_once(f"{error}; its settings are left out")
        return _from_environment()


def wait_seconds() -> float:
    """Return how long the logger waits for other ranks before it says where it is waiting."""
    text, usual = environment.read(environment.WAIT_SECONDS), 60.0
    try:
        seconds = float(text or usual)
    except ValueError:
        seconds = math.nan
    if seconds > 0:
        return seconds
    messages.warn_once(f"{environment.WAIT_SECONDS} is {text!r}, expected a number above 0; {usual:g} is used")
    return usual


def _from_environment() -> dict[str, Any]:
    ruleset = environment.read(environment.RULESET)
    return {"ruleset": ruleset} if ruleset else {}


def _from_nearest_file() -> dict[str, Any]:
    folder = os.path.abspath(os.curdir) if os.access(os.curdir, os.X_OK) and os.stat(os.curdir).st_nlink else os.sep
    while True:
        path = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(path) and (settings := _settings_in(path)) is not None:
            return settings
        if folder == (folder := os.path.dirname(folder)):
            return {}


def _settings_in(path: str) -> dict[str, Any] | None:
    try:
        with open(path, encoding="utf-8-sig") as file:
            tools = tomllib.loads(file.read()).get("tool")
    except OSError as error:
        raise MlptoolsError(f"cannot read {path}: {os_reason(error)}") from None
    except UnicodeDecodeError:
        raise MlptoolsError(f"{path} is not UTF-8, as TOML must be; save it as UTF-8") from None
    except ValueError as error:
        raise MlptoolsError(f"{path} is not valid TOML: {error}") from None
    settings = tools.get("mlptools") if isinstance(tools, dict) else None
    if not isinstance(settings, dict):
        return None
    for name, value in settings.items():
        if name not in _SETTING_TYPES:
            meant = nearest(name, _SETTING_TYPES) or listing(list(_SETTING_TYPES), "or")
            raise MlptoolsError(f"{path}: [tool.mlptools] has no setting {name}; did you mean {meant}?")
        kind = _SETTING_TYPES[name]
        if not isinstance(value, kind) or (
            isinstance(value, list) and not all(isinstance(item, str) for item in value)
        ):
            expected = {list: "a list of rule names", bool: "true or false", str: "a string in quotes"}[kind]
            raise MlptoolsError(f"{path}: {name} in [tool.mlptools] must be {expected}")
    return settings
