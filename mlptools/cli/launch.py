"""Run a command on several ranks, with torchrun's variables set. With --runs, do a whole MLPerf result."""

import argparse
import dataclasses
import functools
import os
import shlex
import signal
from typing import get_args

from mlptools import environment, messages
from mlptools.check.options import check_options
from mlptools.cli import FAILED, PASSED, arguments
from mlptools.console import write, write_all
from mlptools.errors import MlptoolsError
from mlptools.launch.command_checks import warn_of_inner_launcher, warn_of_other_pods
from mlptools.launch.config import LaunchConfig, Mode
from mlptools.launch.job import run_command
from mlptools.launch.silence import prepared_for_silence
from mlptools.launch.submit import batch_script
from mlptools.launch.work import Job
from mlptools.runlog.model import read_what_is_there
from mlptools.series.identity import Identity
from mlptools.series.runs import Plan, Series, files_to_come
from mlptools.series.side_files import has_running_marker
from mlptools.submission.load.discover import result_files_in
from mlptools.text import count, listing, natural_order, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    positive = arguments.positive
    parser.add_argument(
        "--nproc", type=positive, default=1, metavar="N", help="ranks, on all nodes together (default: 1)"
    )
    parser.add_argument("--mode", choices=get_args(Mode), help="where the ranks run (default: local)")
    parser.add_argument(
        "--own-ranks", action="store_true", help="the command calls srun, mpirun or torchrun itself: run it once"
    )
    parser.add_argument("--clear-caches", action="store_true", help="flush the page cache first, and log that")
    parser.add_argument(
        "--seed", type=arguments.seed, metavar="N", help="the job's seed, or what a series derives its seeds from"
    )
    parser.add_argument(
        "--max-silence",
        type=arguments.seconds,
        metavar="SECONDS",
        help="stop a job that prints nothing for so long, after its Python processes have shown their stacks",
    )
    parser.add_argument("--dry-run", action="store_true", help="show what would be run or submitted")
    arguments.add_command(parser)

    series = parser.add_argument_group("a whole result")
    series.add_argument(
        "--runs", type=positive, metavar="N", help="do N runs, each with a new seed, and check them as they go"
    )
    series.add_argument("--out", metavar="DIR", help="the folder for result_0.txt and on; finished runs there are kept")
    series.add_argument(
        "--keep-earlier-runs", action="store_true", help="go on with the finished runs, though the command has changed"
    )
    series.add_argument("--fail-fast", action="store_true", help="stop the job and the series at the first error")
    arguments.add_round(series)
    arguments.add_own_rules(series)

    job = parser.add_argument_group("submitit and Slurm")
    job.add_argument("--folder", metavar="DIR", help=f"for the ranks' output (default: {LaunchConfig.folder})")
    job.add_argument("--time-limit-min", type=positive, metavar="N", help="the job's time limit, in minutes")
    job.add_argument("--retries", type=int, metavar="N", help="queue the job again after it runs out of time")
    job.add_argument("--nodes", type=positive, metavar="N", help="nodes (default: as few as hold the ranks)")
    job.add_argument("--gpus-per-node", type=positive, metavar="N", help="the GPUs that a node has; each rank gets one")
    job.add_argument("--cpus-per-rank", type=positive, metavar="N", help="CPUs for each rank")
    job.add_argument("--memory-gb", type=float, metavar="GB", help="memory for each node")
    for name in ("partition", "constraint", "account", "qos", "comment", "mail-user"):
        job.add_argument(f"--{name}", help=f"passed to sbatch as its --{name}")
    job.add_argument("--mail-type", help=f"the events to mail about (default: {LaunchConfig.mail_type})")
    job.add_argument("--name", help=f"the job's name (default: {LaunchConfig.name})")
    job.add_argument(
        "--setup",
        action="append",
        metavar="COMMAND",
        help="a line for the batch script to run before srun; may be repeated",
    )
    for program, example in (("sbatch", "--exclusive"), ("srun", "--container-image=IMAGE")):
        text = f"one more argument for {program}, as in --{program}-arg={example}; may be repeated"
        job.add_argument(f"--{program}-arg", action="append", dest=f"{program}_args", metavar="ARG", help=text)


def run(args: argparse.Namespace) -> int:
    command = arguments.command(args, "launch")
    if args.runs and not args.out:
        raise MlptoolsError("--runs needs --out DIR, for the result files")
    fields = {field.name for field in dataclasses.fields(LaunchConfig)}
    given = {name: value for name, value in vars(args).items() if name in fields and value is not None}
    if given and not args.mode:  # or a job that is meant for the cluster would train on its login node
        unused = listing([f"--{name.replace('_args', '_arg').replace('_', '-')}" for name in given])
        raise MlptoolsError(f"a local run has no use for {unused}; add --mode slurm, or name another mode")
    config = LaunchConfig(**given)
    config.shape(args.nproc)

    _check_who_starts_ranks(args, command, config)
    _open_closed_streams()
    variables = {} if args.seed is None else {environment.SEED: str(args.seed)}
    job = Job(variables, args.clear_caches, args.own_ranks, is_captured=bool(args.out), max_silence=args.max_silence)
    job = job._replace(is_detached=signal.getsignal(signal.SIGHUP) == signal.SIG_IGN)  # as under nohup
    launch = functools.partial(run_command, args.nproc, command, config)
    if (exported := environment.read(environment.SEED)) and (args.out or variables):
        cure = "each run gets a seed of its own, and --seed N replays a series" if args.out else "--seed replaces it"
        messages.warn(f"the exported {environment.SEED}={exported} is not used: {cure}")

    if args.dry_run:
        _describe(args, command, config, job)
    elif args.out:
        arguments.apply_settings(args)
        options = check_options(args.ruleset, args.usage, rules=args.rules)
        wishes = args.seed, options, args.fail_fast, args.keep_earlier_runs
        plan = Plan(args.out, args.runs or 1, command, _telling_flags(args, config), *wishes)
        return PASSED if Series(plan, job, launch).run() else FAILED
    else:
        launch(job)
    return PASSED


def _telling_flags(args: argparse.Namespace, config: LaunchConfig) -> list[str]:
    """Return the launcher's own words that change what a run does, and not only where or when."""
    return [f"--nproc={args.nproc}", *config.setup, *config.srun_args]


def _open_closed_streams() -> None:
    """Put /dev/null in the place of a closed standard stream, whose number another file would otherwise get."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _check_who_starts_ranks(args: argparse.Namespace, command: list[str], config: LaunchConfig) -> None:
    if not args.own_ranks:
        warn_of_inner_launcher(command)
        if config.mode != "slurm":
            warn_of_other_pods()
    elif args.nproc > 1 and config.mode != "slurm":
        raise MlptoolsError("--own-ranks runs the command once; --nproc then only sizes the job of --mode slurm")
    elif config.srun_args:
        raise MlptoolsError("with --own-ranks only the command calls srun; give it the options of --srun-arg there")


def _describe(args: argparse.Namespace, command: list[str], config: LaunchConfig, job: Job) -> None:
    nodes, ranks_per_node = config.shape(args.nproc)
    lines = [f"# {config.mode}: {count(args.nproc, 'rank')}, {ranks_per_node} on each of {count(nodes, 'node')}"]
    who = "run once, to start its own ranks" if args.own_ranks else "each rank runs"
    lines.append(f"# {who}: {shlex.join(command)}")
    if args.clear_caches:
        is_allocated = config.mode == "slurm" or environment.read("SLURM_JOB_ID")
        lines.append(f"# first, the page cache is flushed on {'every node' if is_allocated else 'this machine'}")
    if args.out:
        present = sorted(result_files_in(args.out), key=natural_order)
        kept = [log for log in present if read_what_is_there(log).is_finished and not has_running_marker(log)]
        identity = Identity(args.out, command, _telling_flags(args, config), args.keep_earlier_runs)
        identity.refuse_another_command(len(kept))
        for log in present:
            lines.append(f"# {log}: {'finished, and kept' if log in kept else 'run again, unless it has an outcome'}")
        lines += [f"# {log}: to be run" for log in files_to_come(args.out, args.runs or 1, present)]
    write_all(f"{printable(line)}\n" for line in lines)
    if config.mode == "slurm":
        write(batch_script(args.nproc, config, prepared_for_silence(job)))
