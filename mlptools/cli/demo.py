"""Train a small model with DDP on CPU ranks until it reaches its target, then check the log."""

import argparse
import logging
import os
import shlex
import shutil
import sys
from collections.abc import Iterator

from mlptools.check.options import CheckOptions
from mlptools.check.summary import check_logs
from mlptools.cli import FAILED, PASSED, arguments
from mlptools.console import write_all
from mlptools.errors import MlptoolsError, how_to_install, import_extra, os_reason
from mlptools.report import terminal
from mlptools.report.columns import words
from mlptools.report.formats import Style, render
from mlptools.report.text.layout import table_lines
from mlptools.text import count, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nproc", type=arguments.positive, default=2, metavar="N", help="ranks (default: 2)")
    parser.add_argument("--seed", type=int, metavar="N", help="the run's seed (default: a new one)")
    parser.add_argument(
        "--out", metavar="DIR", default="demo-output", help="the folder for run.log (default: %(default)s)"
    )


def run(args: argparse.Namespace) -> int:
    if args.seed is not None and not 0 <= args.seed < 2**64:
        raise MlptoolsError(f"--seed is {args.seed}, expected a whole number from 0 to 2**64 - 1")
    import_extra("torch", "torch")
    from mlptools.launch.config import LaunchConfig
    from mlptools.launch.job import multi_proc_run

    try:
        os.makedirs(args.out, exist_ok=True)
    except OSError as error:
        raise MlptoolsError(f"cannot make the folder {args.out}: {os_reason(error)}") from None
    folder = os.path.join(os.curdir, args.out) if args.out.startswith("-") else args.out  # or it reads as a flag
    log = os.path.join(folder, "run.log")
    _show(f"Training a small classifier on {count(args.nproc, 'CPU rank')}, logged as an MLPerf run")
    written = multi_proc_run(args.nproc, _train_quietly, (log, args.seed), config=LaunchConfig(device="cpu"))[0]
    log = log if written == os.path.abspath(log) else written

    summary = check_logs([log], CheckOptions(), 1, lambda _: None)
    for unchecked in summary.unchecked:
        raise MlptoolsError(f"{unchecked.path}: {unchecked.reason}")
    write_all(render("text", "check", summary, Style(terminal.painter())))
    for line in _next_steps(log):
        _show(line)
    return PASSED if summary.ok else FAILED


def _train_quietly(log: str, seed: int | None) -> str:
    """Train on one rank, with no records on stdout, and return the log's path, which `reproduce` changes."""
    from mlptools.demo.train import train
    from mlptools.logger.process_log import process_log, shared_logger

    handlers = shared_logger.logger.handlers
    shared_logger.logger.handlers = [each for each in handlers if type(each) is not logging.StreamHandler]
    try:
        train(log, seed, lambda line: _show(f"  {line}"))
        return process_log.file.path
    finally:
        shared_logger.logger.handlers = handlers  # a single rank runs in the caller's process


def _next_steps(log: str) -> Iterator[str]:
    page, lacking = os.path.join(os.path.dirname(log), "report.html"), how_to_install("report")
    steps = [
        (["check", log], "the verdict again"),
        (["report", log, "-o", page], f"a page with its curves{f' ({lacking})' if lacking else ''}"),
        (["rules", "llama31_8b"], "what a real benchmark must log"),
    ]
    commands = words("", [shlex.join([*_own_command(), *command]) for command, _ in steps])
    yield from ("", f"The log is {log}. Try next:")
    yield from table_lines([commands, words("", [f"# {purpose}" for _, purpose in steps])], indent="  ")


def _own_command() -> list[str]:
    """Return the words that start this installation of mlptools, whether or not its environment is activated."""
    program, on_path = sys.argv[0], shutil.which("mlptools")
    if os.path.basename(program) != "mlptools" or not os.path.isfile(program):
        return [sys.executable, "-m", "mlptools"]
    return ["mlptools" if on_path and os.path.samefile(on_path, program) else program]


def _show(line: str) -> None:
    write_all([f"{printable(line)}\n"])
