"""Run a function or a command on a number of ranks."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from mlptools import environment
from mlptools.distributed.ranks import get_rank
from mlptools.distributed.setup import cleanup_dist, setup_dist
from mlptools.distributed.torch_group import live_distributed
from mlptools.host.openmp import unpinned
from mlptools.launch.command_checks import refuse_unless_runnable
from mlptools.launch.commands import run_command_locally
from mlptools.launch.config import LaunchConfig
from mlptools.launch.functions import run_function_locally
from mlptools.launch.silence import prepared_for_silence
from mlptools.launch.submit import run_submitted
from mlptools.launch.work import Command, Function, Job, grace_seconds

_Result = TypeVar("_Result")


def multi_proc_run(
    num_proc: int,
    fun: Callable[..., _Result],
    fun_args: Sequence[Any] = (),
    fun_kwargs: Mapping[str, Any] | None = None,
    *,
    config: LaunchConfig | None = None,
) -> dict[int, _Result]:
    """Call `fun` on `num_proc` ranks, each in the process group already, and return its results by rank.

    Each rank gets its own copy of the arguments, but a single local rank runs in this process, on the originals.
    If a rank fails, the others are stopped and LaunchError names it.
    """
    config = config or LaunchConfig()
    config.shape(num_proc)
    work = Function(functools.partial(fun, *fun_args, **(fun_kwargs or {})), config.device)
    if config.mode != "local":
        with _hash_seed_for_children(), unpinned():
            return run_submitted(num_proc, work, config, Job())
    if num_proc > 1:
        with _hash_seed_for_children():
            return run_function_locally(num_proc, work, config.start_method)
    had_group = live_distributed() is not None
    setup_dist(device=config.device)
    try:
        return {get_rank(): work.call()}
    finally:
        if not had_group:
            cleanup_dist()


def run_command(num_proc: int, command: Command, config: LaunchConfig, job: Job) -> None:
    """Run a command on `num_proc` ranks where `config` says, and wait. Raise LaunchError if a rank fails."""
    config.shape(num_proc)
    grace_seconds()  # a bad value is refused now, and not when the job is to be stopped
    if config.mode != "slurm":  # whose nodes may have other programs
        refuse_unless_runnable(command[0])
    job = prepared_for_silence(job._replace(variables={**_hash_seed(), **job.variables}))
    if config.mode == "local":
        run_command_locally(num_proc, command, job)
    else:
        run_submitted(num_proc, command, config, job)


def _hash_seed() -> dict[str, str]:
    """Return the variable that gives sets of strings one order on all ranks and in all runs, unless it is set."""
    return {} if environment.read("PYTHONHASHSEED") else {"PYTHONHASHSEED": "0"}


@contextlib.contextmanager
def _hash_seed_for_children() -> Iterator[None]:
    """Export the hash seed for a while: a function's own variables are set too late, when its Python has started."""
    before = environment.replace(_hash_seed())
    try:
        yield
    finally:
        environment.replace(before)
