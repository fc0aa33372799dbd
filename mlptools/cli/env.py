"""Print the launcher, ranks, devices, topology, the binding that would be chosen, and package versions."""

import argparse
from typing import Any

from mlptools.cli import NOT_CHECKED, PASSED
from mlptools.console import complain, write
from mlptools.host.describe import describe
from mlptools.report.columns import words
from mlptools.report.json import json_pieces
from mlptools.report.text.layout import table_lines
from mlptools.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("text", "json"), default="text", help="output format (default: text)")


def run(args: argparse.Namespace) -> int:
    facts = describe()
    # One write, so that the output of several ranks does not interleave.
    if args.format == "json":
        write("".join(json_pieces(**facts)))
    else:
        shown = {name: printable(_in_words(value)) for name, value in facts.items() if name != "problems"}
        write("".join(f"{line}\n" for line in table_lines([words("", shown), words("", shown.values())])))
    for problem in facts["problems"]:
        complain(problem)
    return NOT_CHECKED if facts["problems"] else PASSED


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_in_words(part)}" for name, part in value.items())
    if isinstance(value, list) and value:
        return "; ".join(map(_in_words, value))
    return "none" if value in (None, []) else str(value)
