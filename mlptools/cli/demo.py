"""Train a small model with DDP on CPU ranks until it reaches its target, then check the log."""

import argparse
import os

from mlptools.check.options import CheckOptions
from mlptools.check.summary import check_logs
from mlptools.cli import FAILED, PASSED, arguments, write_all
from mlptools.errors import MlptoolsError, import_extra, os_reason
from mlptools.report import terminal
from mlptools.report.formats import Style, render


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
    from mlptools.demo.train import train
    from mlptools.launch.config import LaunchConfig
    from mlptools.launch.job import multi_proc_run

    try:
        os.makedirs(args.out, exist_ok=True)
    except OSError as error:
        raise MlptoolsError(f"cannot make the folder {args.out}: {os_reason(error)}") from None
    log = os.path.join(args.out, "run.log")
    multi_proc_run(args.nproc, train, (log, args.seed), config=LaunchConfig(device="cpu"))

    summary = check_logs([log], CheckOptions(), 1, lambda _: None)
    for unchecked in summary.unchecked:
        raise MlptoolsError(f"{unchecked.path}: {unchecked.reason}")
    write_all(render("text", "check", summary, Style(terminal.painter())))
    return PASSED if summary.ok else FAILED
