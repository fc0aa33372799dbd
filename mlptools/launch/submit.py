"""Ranks as the tasks of a submitit job, under Slurm or on this machine."""

import contextlib
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlptools import environment
from mlptools.errors import LaunchError, MlptoolsError, import_extra, os_reason
from mlptools.launch import full_disk
from mlptools.launch.config import LaunchConfig
from mlptools.launch.silence import stop_if_silent
from mlptools.launch.task import RankTask
from mlptools.launch.tee import Tee, copying
from mlptools.launch.tee_process import Request
from mlptools.launch.watch import LocalWatcher, SlurmWatcher
from mlptools.launch.work import Command, Function, Job, Reports, new_mark
from mlptools.text import printable

_DEVICES = "CUDA_VISIBLE_DEVICES"
_NO_LIMIT_MIN = 365 * 24 * 60  # submitit's local default is two minutes


def slurm_parameters(num_proc: int, config: LaunchConfig, job: Job) -> dict[str, Any]:
    """Return the parameters for submitit's Slurm executor that `config` asks for."""
    nodes, ranks_per_node = config.shape(num_proc)
    # Since Slurm 22.05, srun does not take the CPUs of a task from sbatch.
    cpus = [f"--cpus-per-task={config.cpus_per_rank}"] if config.cpus_per_rank else []
    exports = [f"export SRUN_CPUS_PER_TASK={config.cpus_per_rank}"] if cpus and job.own_ranks else []
    if job.is_captured:  # submitit's own notes are no part of the job's output
        exports.append("export SUBMITIT_LOG_LEVEL=WARNING")
    parameters = {
        "job_name": config.name,
        "nodes": nodes,
        "ntasks_per_node": ranks_per_node,
        "gpus_per_node": ranks_per_node if config.gpus_per_node else None,
        "cpus_per_task": config.cpus_per_rank,
        "mem": f"{round(config.memory_gb * 1024)}M" if config.memory_gb else None,
        "partition": config.partition,
        "constraint": config.constraint,
        "account": config.account,
        "comment": config.comment,
        "mail_user": config.mail_user,
        "mail_type": config.mail_type if config.mail_user else None,
        "qos": config.qos,
        # submitit's own way to add options keeps one of each name, in the order of the alphabet
        "setup": [*map(_directive, config.sbatch_args), *exports, *config.setup] or None,
        "srun_args": [*cpus, "--kill-on-bad-exit=1", *config.srun_args],
        "stderr_to_stdout": job.is_captured or None,
    }
    if config.time_limit_min:
        parameters |= {"time": config.time_limit_min, "signal_delay_s": min(90, config.time_limit_min * 10)}
    if job.own_ranks:  # the command is the batch step, so that its own srun has the whole allocation
        warning = {"signal": f"B:USR2@{parameters.get('signal_delay_s', 90)}"}  # without B, its steps would get it
        parameters |= {"use_srun": False, "srun_args": None, "additional_parameters": warning}
    elif job.is_captured:  # one stream from srun, which submitit would part into a file for each task
        parameters["use_srun"] = False
    return {name: value for name, value in parameters.items() if value is not None}


def _directive(argument: str) -> str:
    """Return the line that hands sbatch one argument. Unlike a shell, sbatch reads backslashes within quotes too."""
    return "#SBATCH " + shlex.quote(argument.replace("\\", "\\\\"))


def batch_script(num_proc: int, config: LaunchConfig, job: Job) -> str:
    """Return the script that would be submitted, with a placeholder for the command. It needs no Slurm."""
    return _script("python -u -m submitit.core._submit FOLDER", config.folder, slurm_parameters(num_proc, config, job))


def _script(command: str, folder: str | Path, parameters: dict[str, Any]) -> str:
    """Return the batch script, without the five-minute limit that submitit adds when none is given."""
    if not parameters.get("use_srun", True):
        if "srun_args" in parameters:
            relay = shlex.join([sys.executable, "-c", f"from {full_disk.__name__} import relay; relay()"])
            srun = shlex.join(["srun", *parameters["srun_args"]])
            # Slurm sends SIGTERM to the shell too, which must stay until the output is written.
            command = f"trap : TERM; set -o pipefail; {srun} {command} 2>&1 | {{ trap '' TERM; {relay} || cat; }}"
        else:
            command = f"exec {command}"  # or Slurm would signal only the shell of the batch step
    slurm = import_extra("submitit.slurm.slurm", "slurm")
    script: str = slurm._make_sbatch_string(command, folder, **{"time": None} | parameters)
    return script


def run_submitted(num_proc: int, work: Function | Command, config: LaunchConfig, job: Job) -> dict[int, Any]:
    """Submit the work through submitit, wait for it, and return the results by rank."""
    if config.mode == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
        raise MlptoolsError("mode slurm needs sbatch and srun, which are not on PATH; use mode local on this machine")
    submitit = import_extra("submitit", "slurm")
    try:
        os.makedirs(config.folder, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=config.folder)).absolute()
    except OSError as error:
        raise MlptoolsError(f"cannot write to {config.folder}: {os_reason(error)}") from None

    is_slurm, mark = config.mode == "slurm", new_mark()
    variables, unset = {**job.variables, environment.JOB_MARK: mark}, []
    if is_slurm:
        executor = _slurm_executor(submitit, folder, config.retries)
        executor.update_parameters(**slurm_parameters(num_proc, config, job))
    else:
        executor = submitit.LocalExecutor(folder, max_num_timeout=config.retries)
        executor.update_parameters(tasks_per_node=num_proc, timeout_min=config.time_limit_min or _NO_LIMIT_MIN)
        unset = [_DEVICES]  # which submitit overwrites
        variables |= {name: os.environ[name] for name in unset if name in os.environ}
    reports, tasks = Reports(folder), 1 if job.own_ranks else num_proc
    pipe = str(folder / "output.pipe") if job.is_captured and not is_slurm else None
    sent = Job(
        variables, job.clears_caches, job.own_ranks, is_captured=job.is_captured, ignored_signals=job.ignored_signals
    )
    task = RankTask(work, reports, sent, unset, pipe)
    with _copying_from(pipe, job) if job.is_captured else contextlib.nullcontext() as tee:
        try:
            with _outside_any_job(submitit):
                submitted = executor.submit(task)
        except (submitit.core.utils.FailedJobError, OSError) as error:
            raise LaunchError(f"the job was not accepted: {printable(' '.join(str(error).split()))}") from None
        watcher = (SlurmWatcher if is_slurm else LocalWatcher)(submitted, reports, tasks, tee)

        def check_silence() -> None:
            if tee:
                tee.keep_alive()
            if tee and job.max_silence:
                stop_if_silent(tee, mark, job.max_silence, watcher.has_started())

        nodes, ranks_per_node = config.shape(num_proc)
        news = f"job {submitted.job_id}: {nodes} x {ranks_per_node} ranks, with their files in {folder}"
        watcher.wait(news, job.observer, check_silence)
    return reports.results()


@contextlib.contextmanager
def _copying_from(pipe: str | None, job: Job) -> Iterator[Tee]:
    """Start to copy a job's output from a new named pipe. Without one, the copying waits to be given a file."""
    with contextlib.ExitStack() as stack:
        if pipe:
            os.mkfifo(pipe)
            stack.callback(os.unlink, pipe)
        yield stack.enter_context(
            copying(os.open(pipe or os.devnull, os.O_RDONLY | os.O_NONBLOCK), 1, Request(job.transcript))
        )


@contextlib.contextmanager
def _outside_any_job(submitit: Any) -> Iterator[None]:
    """Hide the variables of an enclosing Slurm job, whose sizes a job submitted from it would take for its own."""
    kept = {name: os.environ[name] for name in ("SLURM_CONF", "SLURM_CONF_SERVER") if name in os.environ}
    with submitit.helpers.clean_env() if "SLURM_JOB_ID" in os.environ else contextlib.nullcontext():
        os.environ.update(kept)
        yield


def _slurm_executor(submitit: Any, folder: Path, retries: int) -> Any:
    class Executor(submitit.SlurmExecutor):  # type: ignore[misc]
        def _make_submission_file_text(self, command: str, uid: str) -> str:
            return _script(command, self.folder, self.parameters)

    return Executor(folder, max_num_timeout=retries)
