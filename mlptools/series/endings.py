"""Settle, by how a run ended, whether it counts. To repeat one that ended by itself would be picking results."""

import os
import time
from collections.abc import Callable

from mlptools import messages
from mlptools.errors import DoomedRunError, MlptoolsError
from mlptools.launch.watch import is_queued
from mlptools.records.locks import is_live
from mlptools.records.reader import end_of_file, read_blocks
from mlptools.series import side_files
from mlptools.series.result_file import remove_spare
from mlptools.series.set_aside import set_run_aside
from mlptools.series.transcript import Transcript
from mlptools.submission.load.results import LoggedRun

_UNSEEN_END = "its launcher did not see it end well"
_LONGEST_PAUSE_SECONDS = 30.0


def settle(log: str, run: LoggedRun, error: BaseException | None) -> bool:
    """Return whether a run counts, or else set it aside. The `error` is what ended its job, unless that ended well."""
    reason = None
    if isinstance(error, DoomedRunError):  # whatever it logged as it was stopped
        reason = f"--fail-fast stopped it, since {error}"
    elif run.log.interrupted_by:
        reason = f"it was interrupted by {run.log.interrupted_by}"
    elif error and not (_has_succeeded(run) or run.log.is_suspended):  # whose evaluation can be done again
        reason = described(error)
    if reason:
        set_run_aside(log, reason)
    side_files.remove_once_settled(log)
    return not reason


def complete_earlier_run(log: str) -> MlptoolsError | None:
    """Wait for the job of an earlier launcher, and complete its file. Return an error unless it ended well."""
    _wait_while(lambda: is_live(log), f"the job that is writing to {log}")
    spare = side_files.spare_link(log)
    if (job := side_files.slurm_job(log)) and os.path.lexists(spare):  # its tee process is gone too
        _wait_while(lambda: is_queued(job.id), f"Slurm job {job.id}, whose output belongs in {log}")
        if end_of_file(job.output):
            _copy_again(job.output, log)
    if os.path.lexists(spare) or os.path.exists(side_files.records_file(log)):
        has_output = os.path.exists(log) or os.path.exists(spare)  # a spare on another machine is a dead link here
        Transcript(log).close()
        if not has_output:
            set_run_aside(log, "only its records were left, without the job's output")
    return MlptoolsError(_UNSEEN_END) if side_files.has_running_marker(log) else None


def described(error: BaseException) -> str:
    """Return what ended a job, in one line."""
    if isinstance(error, KeyboardInterrupt):
        return "it was interrupted by Ctrl-C"
    if isinstance(error, SystemExit):
        return "it was interrupted by a signal to the launcher"
    return str(error).partition("\n")[0] or type(error).__name__


def _wait_while(is_running: Callable[[], bool], job: str) -> None:
    if is_running():
        messages.info(f"waiting for the end of {job}")
        pause = 0.1
        while is_running():
            time.sleep(pause := min(pause * 1.05, _LONGEST_PAUSE_SECONDS))


def _copy_again(output: str, log: str) -> None:
    """Make the result file anew from Slurm's file, of which it holds only the start."""
    remove_spare(log)
    if os.path.exists(log):
        os.unlink(log)
    transcript = Transcript(log)
    for block in read_blocks(output, decompress=False):
        transcript.add(block)
    transcript.close()


def _has_succeeded(run: LoggedRun) -> bool:
    """Return whether a run has logged its success. Some references give run_stop no status; then the verdict tells."""
    status = run.log.status
    return status == "success" or (status not in (None, "aborted") and run.result.ok)
