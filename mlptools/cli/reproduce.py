"""Say whether the seed decides a job, or whether another command gives the same numbers, and where two tries part."""

import argparse
import os
import re
import shlex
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
from mlptools.launch.command_checks import refuse_unless_runnable, warn_of_inner_launcher
from mlptools.report.json import json_pieces
from mlptools.reproduce.against import compare_commands
from mlptools.reproduce.answer import Reproduction
from mlptools.reproduce.tries import Plan, Tries
from mlptools.reproduce.verdict import PastRun, reproduce
from mlptools.text import printable, show

_NEEDS_A_SHELL = re.compile(r"^\s*\w+=|[|&;<>$`*?~\n]")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    seeds = parser.add_mutually_exclusive_group()
    seeds.add_argument("--from", dest="past", metavar="LOG", help="replay this log's seed, and compare with it too")
    seeds.add_argument(
        "--seed", type=arguments.seed, metavar="N", help=f"the seed (default: ${environment.SEED}, else a new one)"
    )
    parser.add_argument(
        "--against", metavar="'COMMAND'", help="run the job and this other command once each, and compare their numbers"
    )
    parser.add_argument("--steps", type=arguments.positive, metavar="N", help="end each try after N optimizer steps")
    ranks = parser.add_mutually_exclusive_group()
    ranks.add_argument("--nproc", type=arguments.positive, metavar="N", help="ranks on this machine (default: 1)")
    ranks.add_argument("--own-ranks", action="store_true", help="the command starts its ranks itself: run it once")
    parser.add_argument("--format", choices=["text", "json"], default="text", help="output format (default: text)")
    arguments.add_command(parser)


def run(args: argparse.Namespace) -> int:
    if args.against is not None and args.past is not None:
        raise MlptoolsError("--against and --from each name what to compare with; give one of them")
    against = None if args.against is None else _command_in(args.against)
    plan = Plan(arguments.command(args, "reproduce"), args.nproc or 1, args.own_ranks, args.steps, against)
    for command in () if args.own_ranks else filter(None, (plan.command, against)):
        warn_of_inner_launcher(command)
    past = PastRun.read(args.past) if args.past is not None else None
    if past and not plan.own_ranks and (ranks := past.log.conditions.get("ranks", plan.num_proc)) != plan.num_proc:
        complain(
            f"the log is of {show(ranks)} ranks, but the replay has {plan.num_proc}; --nproc sets them"
            ", or add --own-ranks if the command starts them"
        )
    seed = past.seed if past else seed_in_variable(environment.SEED) if args.seed is None else args.seed
    result = _in_scratch_folder(plan, draw_seed() if seed is None else seed, past)
    write_all(json_pieces(**structs.asdict(result)) if args.format == "json" else _text(result))
    return PASSED if result.ok else FAILED if result.has_fault else NOT_CHECKED


def _command_in(line: str) -> list[str]:
    """Return the words of a command line, or a shell for it. A plain one is refused now if it could not be run."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise MlptoolsError(f"--against cannot be read as a command: {str(error).lower()}") from None
    if not words:
        raise MlptoolsError("--against is empty; give it the other command, as in --against 'python train.py --fused'")
    if _NEEDS_A_SHELL.search(line):
        return ["bash", "-c", line]
    refuse_unless_runnable(words[0])
    return words


def _in_scratch_folder(plan: Plan, seed: int, past: PastRun | None) -> Reproduction:
    """Do the tries. Their folder is kept only if there is something to look into."""
    try:
        folder = os.path.abspath(tempfile.mkdtemp(prefix="mlptools-reproduce-"))
    except OSError as error:
        raise MlptoolsError(f"cannot make a scratch folder: {os_reason(error)}; set TMPDIR") from None
    tries = Tries(plan, Path(folder))
    try:
        result = compare_commands(tries, plan.against, seed) if plan.against else reproduce(tries, seed, past)
    except BaseException as error:
        if not (isinstance(error, MlptoolsError) and any(files for _, _, files in os.walk(folder))):
            shutil.rmtree(folder, ignore_errors=True)
        raise
    result.notes += [*tries.added_conditions(), *tries.harm()]
    result.changed_files = sorted(tries.changed_files)
    if result.ok:
        shutil.rmtree(folder, ignore_errors=True)
    else:
        result.folder = folder
    return result


def _text(reproduction: Reproduction) -> Iterator[str]:
    """Yield the answer with its problems and notes, and then its likely causes."""
    lines = [reproduction.answer, *(f"problem: {problem}" for problem in reproduction.problems)]
    lines += (f"note: {note}" for note in reproduction.notes)
    if reproduction.causes:
        lines += ["Likely causes:", *(f"  - {cause}" for cause in reproduction.causes)]
    if reproduction.folder:
        lines.append(f"The tries' logs and output are in {reproduction.folder}.")
    return (f"{printable(line)}\n" for line in lines)
