"""How and where a job's ranks are started."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from mlptools.errors import MlptoolsError

Mode = Literal["local", "submitit_local", "slurm"]
StartMethod = Literal["spawn", "fork"]


@dataclass(frozen=True, kw_only=True)
class LaunchConfig:
    """Where a job's ranks run, and what they ask of the scheduler.

    The fields from `folder` to `retries` are for both of submitit's modes, and those after them for Slurm.
    """

    mode: Mode = "local"
    start_method: StartMethod = "spawn"  # after a fork, CUDA fails and CPU threads can hang
    device: str | None = None  # for a function's process group; None takes the best
    folder: str | Path = "mlptools-jobs"  # for the job's output; under Slurm, every node must see it
    time_limit_min: int | None = None  # None: the partition's limit
    retries: int = 0  # times that a job is queued again after it runs out of time
    nodes: int | None = None  # None: as few as hold the ranks
    gpus_per_node: int | None = None  # the most that a node has; each rank gets one. None asks for no GPUs
    cpus_per_rank: int | None = None
    memory_gb: float | None = None  # for each node
    partition: str | None = None
    constraint: str | None = None
    account: str | None = None
    name: str = "mlptools"
    comment: str | None = None
    mail_user: str | None = None
    mail_type: str = "END,FAIL"  # only with mail_user
    qos: str | None = None
    setup: Sequence[str] = ()  # shell commands, which the batch script runs before srun
    sbatch_args: Sequence[str] = ()  # each is one word of a command line; they come after ours, and so override them
    srun_args: Sequence[str] = ()  # likewise

    def __post_init__(self) -> None:
        for field, choices in (("mode", get_args(Mode)), ("start_method", get_args(StartMethod))):
            if getattr(self, field) not in choices:
                raise MlptoolsError(f"{field} is {getattr(self, field)!r}, expected one of {', '.join(choices)}")
        for field in ("time_limit_min", "nodes", "gpus_per_node", "cpus_per_rank", "memory_gb"):
            if (value := getattr(self, field)) is not None and not 0 < value < math.inf:
                raise MlptoolsError(f"{field} is {value!r}, expected more than 0")
        if self.retries < 0:
            raise MlptoolsError(f"retries is {self.retries}, expected 0 or more")
        for field, value in vars(self).items():
            if isinstance(value, str | Path) and not str(value).isprintable():  # it would end its #SBATCH line
                raise MlptoolsError(f"{field} holds a line break or another control character")
        for field in ("setup", "sbatch_args", "srun_args"):
            value = getattr(self, field)
            if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
                raise MlptoolsError(f"{field} is {value!r}, expected a list of strings")
        if not all(argument.isprintable() for argument in self.sbatch_args):
            raise MlptoolsError("sbatch_args holds a line break or another control character")
        for field in ("sbatch_args", "srun_args"):
            if (words := getattr(self, field)) and not words[0].startswith("-"):  # srun would run it as the program
                raise MlptoolsError(f"{field} starts with {words[0]!r}, expected an option such as --exclusive")

    def shape(self, num_proc: int) -> tuple[int, int]:
        """Return the number of nodes and the ranks on each. Raise MlptoolsError if the ranks do not fit evenly."""
        if not isinstance(num_proc, int) or num_proc < 1:
            raise MlptoolsError(f"the number of ranks is {num_proc!r}, expected 1 or more")
        if self.mode != "slurm":
            if self.nodes not in (None, 1) or num_proc > (self.gpus_per_node or num_proc):
                raise MlptoolsError(f"mode {self.mode} uses one machine; for several nodes, use mode slurm")
            return 1, num_proc
        nodes = self.nodes or math.ceil(num_proc / (self.gpus_per_node or num_proc))
        if num_proc % nodes:
            raise MlptoolsError(f"{num_proc} ranks do not divide evenly among {nodes} nodes; change either number")
        if self.gpus_per_node and num_proc // nodes > self.gpus_per_node:
            raise MlptoolsError(f"{num_proc} ranks need more GPUs than {nodes} x {self.gpus_per_node}")
        return nodes, num_proc // nodes
