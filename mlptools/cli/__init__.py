"""The command line. Each command is a module with `add_arguments` and `run`, imported only when it is used."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence

from mlptools.console import complain, write
from mlptools.errors import LaunchError, MlptoolsError
from mlptools.version import __version__

PASSED, FAILED, NOT_CHECKED = 0, 1, 2

COMMANDS = {
    "check": "give the official verdict on logs or submissions, with its causes",
    "score": "compute the scores of results",
    "table": "make a table of a round or of runs, as text, CSV, JSON or a workbook",
    "compare": "say why one run or result is slower than another",
    "report": "write one HTML page about a log, a result or a round, or one that compares several",
    "rules": "print what a benchmark must log, or explain a rule",
    "launch": "run a command on several ranks, here or through Slurm",
    "reproduce": "say whether a job's seed decides it, or where two tries part",
    "init": "make an organisation's folders and a system file",
    "pack": "check a submission, and write its encrypted tarball and checksum",
    "env": "print the launcher, ranks, devices, topology and versions",
    "demo": "train a small model on two CPU ranks, and check its log",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # any name can be printed in any locale
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        write("")
    except MlptoolsError as error:
        complain(str(error).partition("\n")[0] if isinstance(error, LaunchError) else str(error))
        return FAILED if isinstance(error, LaunchError) else NOT_CHECKED
    except MemoryError:
        complain("out of memory; give the command more, or fewer logs at once, or try --jobs 1")
        return NOT_CHECKED
    except KeyboardInterrupt:
        return 130
    return status


def _dispatch(arguments: list[str]) -> int:
    if arguments and arguments[0] in COMMANDS:
        name = arguments[0]
        command = importlib.import_module(f"mlptools.cli.{name}")
        parser = argparse.ArgumentParser(f"mlptools {name}", description=command.__doc__, allow_abbrev=False)
        command.add_arguments(parser)
        parse = (
            parser.parse_args if name in ("launch", "reproduce") or "--" in arguments else parser.parse_intermixed_args
        )
        status: int = command.run(parse(arguments[1:]))
        return status

    epilog = "Exit status: 0 passed, 1 failed, 2 could not be checked."
    parser = argparse.ArgumentParser("mlptools", description="Tools for MLPerf Training runs.", epilog=epilog)
    parser.add_argument("--version", action="version", version=f"mlptools {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, help in COMMANDS.items():
        commands.add_parser(name, help=help)
    parser.parse_args(arguments)
    parser.print_help(sys.stderr)
    return NOT_CHECKED
