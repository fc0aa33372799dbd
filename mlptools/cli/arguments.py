"""Options that several commands share, and their defaults from the settings."""

import argparse
import re

from mlptools import settings
from mlptools.errors import MlptoolsError
from mlptools.report.formats import formats_with


def positive(text: str) -> int:
    """Parse an argument that must be a whole number of 1 or more."""
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def seconds(text: str) -> float:
    """Parse an argument that must be a positive number of seconds."""
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text) and float(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def percent(text: str) -> float:
    """Parse an argument that must be a percentage of 0 or more, with or without its sign."""
    if not re.fullmatch(r"[0-9]*\.?[0-9]+%?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage, such as 2 or 0.5")
    return float(text.removesuffix("%"))


def seed(text: str) -> int:
    """Parse an argument that must be a seed."""
    if not (text.isascii() and text.isdigit() and int(text) < 2**64):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2**64 - 1")
    return int(text)


def add_command(parser: argparse.ArgumentParser) -> None:
    """Add the job's command, which is all that follows the options."""
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def command(args: argparse.Namespace, verb: str) -> list[str]:
    """Return the job's command. Raise MlptoolsError if there is none."""
    words: list[str] = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not words:
        raise MlptoolsError(f"no command to {verb}; for instance: mlptools {verb} --nproc 2 -- python train.py")
    return words


def add_round(parser: "argparse._ActionsContainer") -> None:
    """Add --ruleset and --usage."""
    parser.add_argument("--ruleset", metavar="5.1.0", help="the round's rules (default: inferred)")
    parser.add_argument("--usage", choices=("training", "hpc"), help="MLPerf Training or HPC (default: inferred)")


def add_own_rules(parser: "argparse._ActionsContainer") -> None:
    """Add --rules."""
    help = "rules for a benchmark of your own, on top of the common official ones"
    parser.add_argument("--rules", metavar="FILE", help=help)


def add_own_rcps(parser: argparse.ArgumentParser) -> None:
    """Add --rcps."""
    help = "reference convergence points of your own, in place of the official ones of their benchmarks"
    parser.add_argument("--rcps", metavar="FILE", help=help)


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of the commands that read result folders."""
    parser.add_argument(
        "--jobs", "-j", type=positive, metavar="N", help="processes to use (default: by the number of cores and logs)"
    )
    parser.add_argument(
        "--rcp-bert-train-samples", action="store_true", help="take BERT's convergence from train_samples"
    )


def add_format(parser: argparse.ArgumentParser, output: str) -> None:
    """Add --format, offering the formats that can print the command's output."""
    parser.add_argument("--format", choices=formats_with(output), default="text", help="output format (default: text)")


def add_colour(parser: argparse.ArgumentParser) -> None:
    help = "when to colour the text (default: auto, which is on a terminal)"
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto", help=help)


def apply_settings(args: argparse.Namespace) -> None:
    """Fill in what the flags leave open from the settings, whose `ignore` adds to theirs."""
    for name, value in settings.read().items():
        if name == "ignore" and hasattr(args, name):
            args.ignore += value
        elif getattr(args, name, False) is None:
            setattr(args, name, value)
