"""Ranks as the tasks of a submitit job, under Slurm or on this machine."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mlptools import messages
from mlptools.errors import LaunchError, MlptoolsError, import_extra, os_reason
from mlptools.launch.config import LaunchConfig
from mlptools.launch.task import RankTask
from mlptools.launch.work import GRACE_SECONDS, Command, Function, RankFailure, Reports, blame, last_error
from mlptools.text import printable

_NO_LIMIT_MIN = 365 * 24 * 60  # submitit's local default is two minutes
_POLL_SECONDS = 0.2
_QUEUE_SECONDS = (1.0, 30.0)  # between questions to Slurm, at first and at most
_SHARED_FOLDER_LAG_SECONDS = 3


def slurm_parameters(num_proc: int, config: LaunchConfig) -> dict[str, Any]:
    nodes, ranks_per_node = config.shape(num_proc)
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
        "srun_args": ["--kill-on-bad-exit=1"],
    }
    if config.time_limit_min:
        parameters |= {"time": config.time_limit_min, "signal_delay_s": min(90, config.time_limit_min * 10)}
    return {name: value for name, value in parameters.items() if value is not None}


def batch_script(num_proc: int, config: LaunchConfig) -> str:
    """What would be submitted, but for the command, which submitit passes in a pickle. It needs no Slurm."""
    slurm = import_extra("submitit.slurm.slurm", "slurm")
    parameters = {"time": None} | slurm_parameters(num_proc, config)
    script: str = slurm._make_sbatch_string("python -u -m submitit.core._submit FOLDER", config.folder, **parameters)
    return script


def run_submitted(
    num_proc: int,
    work: Function | Command,
    config: LaunchConfig,
    variables: Mapping[str, str],
    clears_caches: bool,
) -> dict[int, Any]:
    if config.mode == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
        raise MlptoolsError("mode slurm needs sbatch and srun, which are not on PATH; use mode local on this machine")
    submitit = import_extra("submitit", "slurm")
    try:
        os.makedirs(config.folder, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=config.folder)).absolute()
    except OSError as error:
        raise MlptoolsError(f"cannot write to {config.folder}: {os_reason(error)}") from None

    own_variables: dict[str, str | None] = dict(variables)
    if config.mode == "slurm":
        executor = _slurm_executor(submitit, folder, config.retries)
        executor.update_parameters(**slurm_parameters(num_proc, config))
    else:
        executor = submitit.LocalExecutor(folder, max_num_timeout=config.retries)
        executor.update_parameters(tasks_per_node=num_proc, timeout_min=config.time_limit_min or _NO_LIMIT_MIN)
        own_variables["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES")  # which it overwrites
    reports = Reports(folder)
    try:
        with _outside_any_job(submitit):
            job = executor.submit(RankTask(work, reports, own_variables, clears_caches))
    except (submitit.core.utils.FailedJobError, OSError) as error:
        raise LaunchError(f"the job was not accepted: {printable(' '.join(str(error).split()))}") from None

    with _sigterm_as_exit(), _cancelled_on_error(job, reports, config.mode):
        nodes, ranks_per_node = config.shape(num_proc)
        messages.info(f"job {job.job_id}: {nodes} x {ranks_per_node} ranks, with their output in {folder}")
        _wait(job, reports, num_proc, config.mode)
    return reports.results()


@contextlib.contextmanager
def _outside_any_job(submitit: Any) -> Iterator[None]:
    """A job that is submitted from another would take that one's sizes for its own."""
    kept = {name: os.environ[name] for name in ("SLURM_CONF", "SLURM_CONF_SERVER") if name in os.environ}
    with submitit.helpers.clean_env() if "SLURM_JOB_ID" in os.environ else contextlib.nullcontext():
        os.environ.update(kept)
        yield


def _slurm_executor(submitit: Any, folder: Path, retries: int) -> Any:
    class Executor(submitit.SlurmExecutor):  # type: ignore[misc]
        def _make_submission_file_text(self, command: str, uid: str) -> str:
            """Without a limit of its own, submitit would ask for five minutes."""
            text: str = super()._make_submission_file_text(command, uid)
            return text if "time" in self.parameters else re.sub(r"(?m)^#SBATCH --time=.*\n", "", text)

    return Executor(folder, max_num_timeout=retries)


def _wait(job: Any, reports: Reports, num_proc: int, mode: str) -> None:
    pause, next_question, ended_at = _QUEUE_SECONDS[0], 0.0, None
    while len(finished := reports.finished()) < num_proc:
        failures = dict(reports.failures())
        if reports.is_requeueing():
            failures = {}  # ranks that lose their peers as the job is taken down to start again
        elif mode != "slurm":
            gone = (
                rank for rank, pid in reports.pids().items() if not _is_alive(pid) and rank not in reports.finished()
            )
            failures = {rank: _vanished(job, rank) for rank in gone} | dict(reports.failures())
        if any(failure.is_conclusive for failure in failures.values()) and mode != "slurm":
            raise blame(list(failures.values()))

        now = time.monotonic()
        if ended_at is None and (failures or now >= next_question):
            ended_at = None if _is_running(job, mode) else now
            pause = min(pause * 1.2, _QUEUE_SECONDS[1])
            next_question = now + pause
        if ended_at is not None and (failures or now - ended_at > _SHARED_FOLDER_LAG_SECONDS):
            killed = _killed_tasks(job)
            if causes := [*failures.values(), *(each for each in killed if each.rank not in failures)]:
                raise blame(causes)
            rank = min(set(range(num_proc)) - finished)
            reason = (
                "it ran out of time"
                if reports.is_requeueing()
                else last_error(_stderr(job, rank)) or "it left no message"
            )
            raise LaunchError(f"job {job.job_id} ended before rank {rank} finished: {reason}; see {job.paths.folder}")
        time.sleep(1.0 if failures and mode == "slurm" else _POLL_SECONDS)


def _stderr(job: Any, rank: int) -> Path:
    return Path((job.task(rank) if job.num_tasks > 1 else job).paths.stderr)


def _vanished(job: Any, rank: int) -> RankFailure:
    last = last_error(_stderr(job, rank))
    return RankFailure(0, rank, "was killed" + (f"; its last output: {last}" if last else ""))


def _killed_tasks(job: Any) -> list[RankFailure]:
    """srun names a task that a signal ended; those that it then ends itself are "Terminated"."""
    with contextlib.suppress(OSError):
        text = _stderr(job, 0).read_text(errors="replace")
        found = re.findall(r"srun: error: \S+: tasks? (\d+)\S*: (?!Terminated|Exited)(.+)", text)
        return [
            RankFailure(time.time(), int(task), f"was ended by a signal: {printable(how)}") for task, how in found[:1]
        ]
    return []


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _is_running(job: Any, mode: str) -> bool:
    """Through squeue: submitit asks sacct, and waits for ever where accounting is off."""
    if mode != "slurm":
        return not job.done()
    answer = subprocess.run(
        ["squeue", "--noheader", "--jobs", job.job_id, "--format", "%T"], capture_output=True, text=True
    )
    return bool(answer.stdout.strip()) if answer.returncode == 0 else "Invalid job id" not in answer.stderr


@contextlib.contextmanager
def _sigterm_as_exit() -> Iterator[None]:
    """So that a launcher that is told to end takes its job with it, as it does on Ctrl-C."""
    is_free = (
        threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if is_free:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        if is_free:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextlib.contextmanager
def _cancelled_on_error(job: Any, reports: Reports, mode: str) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if mode == "slurm":
            subprocess.run(["scancel", "--quiet", job.job_id], check=False)
        else:
            _stop_local_tasks(job, reports)
        raise


def _stop_local_tasks(job: Any, reports: Reports) -> None:
    """SIGTERM first, so that a Run can log its end; the controller then sends SIGINT and SIGKILL."""
    pids = [pid for rank, pid in reports.pids().items() if rank not in reports.finished()]
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGTERM)
    for step in (lambda: None, job.cancel):
        step()
        deadline = time.monotonic() + GRACE_SECONDS + 1
        while not job.done() and time.monotonic() < deadline:
            time.sleep(0.05)
