"""Options that several commands share, and their defaults from pyproject.toml."""

import argparse
import os
import re
import sys
from typing import Any

from mlptools.errors import MlptoolsError, os_reason
from mlptools.text import listing, nearest

_SETTING_TYPES = {"ignore": list, "strict": bool, "ruleset": str, "usage": str}


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def add_round(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--ruleset", metavar="5.1.0", help="the round's rules (default: inferred)")
    parser.add_argument("--usage", choices=("training", "hpc"), help="(default: inferred)")


def add_own_rules(parser: "argparse._ActionsContainer") -> None:
    help = "rules for a benchmark of your own, on top of the common official ones"
    parser.add_argument("--rules", metavar="FILE", help=help)


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", "-j", type=positive, metavar="N", help="processes (default: by cores and logs)")
    parser.add_argument(
        "--rcp-bert-train-samples", action="store_true", help="take BERT's convergence from train_samples"
    )


def add_colour(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto")


def apply_settings(args: argparse.Namespace) -> None:
    """Fill in what the flags leave open from the nearest [tool.mlptools]; its `ignore` adds to theirs."""
    for name, value in _read_settings().items():
        if name == "ignore" and hasattr(args, name):
            args.ignore += value
        elif getattr(args, name, False) is None:
            setattr(args, name, value)


def _read_settings() -> dict[str, Any]:
    folder = os.path.abspath(os.curdir) if os.access(os.curdir, os.X_OK) and os.stat(os.curdir).st_nlink else os.sep
    while True:
        path = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(path) and (settings := _settings_in(path)) is not None:
            return settings
        if folder == (folder := os.path.dirname(folder)):
            return {}


def _settings_in(path: str) -> dict[str, Any] | None:
    try:
        with open(path, "rb") as file:
            data = file.read()
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
        if not re.search(r"""tool["\']?\s*\.\s*["\']?mlptools|\[tool\]""", text):  # spares the parser's import
            return None
        if sys.version_info >= (3, 11):
            import tomllib
        else:
            import tomli as tomllib
        tools = tomllib.loads(text).get("tool")
    except OSError as error:
        raise MlptoolsError(f"cannot read {path}: {os_reason(error)}") from None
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
