"""Run a job twice with one seed and once with another, and say whether the seed decides it, or where the tries part."""

import argparse
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from mlptools import environment
from mlptools.cli import FAILED, NOT_CHECKED, PASSED, arguments
from mlptools.console import complain, write_all
from mlptools.distributed.seed_choice import draw_seed, seed_in_variable
from mlptools.errors import MlptoolsError, os_reason
from mlptools.launch.command_checks import warn_of_inner_launcher
from mlptools.report.json import json_pieces
from mlptools.reproduce.tries import OUTPUT_FILE, Plan, Try, run_try
from mlptools.reproduce.verdict import PastRun, Reproduction, reproduce
from mlptools.text import printable, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    seeds = parser.add_mutually_exclusive_group()
    seeds.add_argument("--from", dest="past", metavar="LOG", help="replay this log's seed, and compare with it too")
    seeds.add_argument(
        "--seed", type=arguments.seed, metavar="N", help=f"the seed (default: ${environment.SEED}, else a new one)"
    )
    parser.add_argument(
        "--steps", type=arguments.positive, metavar="N", help="end each try after N steps of a watched model"
    )
    ranks = parser.add_mutually_exclusive_group()
    ranks.add_argument("--nproc", type=arguments.positive, metavar="N", help="ranks on this machine (default: 1)")
    ranks.add_argument("--own-ranks", action="store_true", help="the command starts its ranks itself: run it once")
    parser.add_argument("--format", choices=["text", "json"], default="text", help="output format (default: text)")
    arguments.add_command(parser)


def run(args: argparse.Namespace) -> int:
    plan = Plan(arguments.command(args, "reproduce"), args.nproc or 1, args.own_ranks, args.steps)
    if not args.own_ranks:
        warn_of_inner_launcher(plan.command)
    past = PastRun.read(args.past) if args.past is not None else None
    if past and not plan.own_ranks and (ranks := past.log.conditions.get("ranks", plan.num_proc)) != plan.num_proc:
        complain(
            f"the log is of {show(ranks)} ranks, but the replay has {plan.num_proc}; --nproc sets them"
            ", or add --own-ranks if the command starts them"
        )
    seed = past.seed if past else seed_in_variable(environment.SEED) if args.seed is None else args.seed
    result = _in_scratch_folder(plan, draw_seed() if seed is None else seed, past)
    write_all(json_pieces(**structs.asdict(result)) if args.format == "json" else _text(result))
    return PASSED if result.ok else FAILED if result.is_judged else NOT_CHECKED


def _in_scratch_folder(plan: Plan, seed: int, past: PastRun | None) -> Reproduction:
    """Do the tries. Their folder is kept only if there is something to look into."""
    try:
        folder = tempfile.mkdtemp(prefix="mlptools-reproduce-")
    except OSError as error:
        raise MlptoolsError(f"cannot make a scratch folder: {os_reason(error)}; set TMPDIR") from None
    numbers = itertools.count(1)

    def run_next(own_seed: int) -> Try:
        number = next(numbers)
        own_folder = Path(folder, f"try-{number}").absolute()
        complain(f"try {number} of 3, with seed {own_seed} ({own_folder / OUTPUT_FILE})")
        return run_try(plan, own_seed, own_folder)

    try:
        result = reproduce(plan, seed, past, run_next)
    except BaseException as error:
        if not (isinstance(error, MlptoolsError) and any(files for _, _, files in os.walk(folder))):
            shutil.rmtree(folder, ignore_errors=True)
        raise
    if result.ok:
        shutil.rmtree(folder, ignore_errors=True)
    else:
        result.folder = folder
    return result


def _text(reproduction: Reproduction) -> Iterator[str]:
    """Yield the answer, and then its likely causes."""
    lines = [reproduction.answer, *(f"note: {note}" for note in reproduction.notes)]
    if reproduction.causes:
        lines += ["Likely causes:", *(f"  - {cause}" for cause in reproduction.causes)]
    if reproduction.folder:
        lines.append(f"The tries' logs and output are in {reproduction.folder}.")
    return (f"{printable(line)}\n" for line in lines)
