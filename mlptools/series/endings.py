"""Settle whether a run counts. One with an outcome always does, since to repeat it would be picking results."""

import os
import time
from collections.abc import Callable

from mlptools import messages
from mlptools.environment import records_file
from mlptools.errors import DoomedRunError, MlptoolsError
from mlptools.launch.watch import is_queued
from mlptools.records.locks import is_live
from mlptools.records.reader import end_of_file, read_blocks
from mlptools.runlog.model import read_what_is_there
from mlptools.series import filed_records, side_files
from mlptools.series.outcome import Attempt
from mlptools.series.result_file import remove_spare
from mlptools.series.set_aside import noted_reason, set_run_aside
from mlptools.series.transcript import Transcript, add_filed_run
from mlptools.submission.load.options import SubmissionOptions

_UNSEEN_END = "its launcher did not see it end well"
_LONGEST_PAUSE_SECONDS = 30.0


def why_it_does_not_count(log: str, attempt: Attempt, error: BaseException | None) -> str | None:
    """Return the reason, or None for a run that counts. The `error` is what ended its job, unless that ended well."""
    run = attempt.run.log
    if attempt.resumed_at:
        return f"it resumed from a checkpoint, at {attempt.resumed_at}"
    is_put_back = noted_reason(log) is not None
    if attempt.outcome or is_put_back or os.path.exists(side_files.later_runs(log)):
        return None
    if attempt.has_restarted:
        return "its job started the training again"
    if error:
        return described(error)
    if run.interrupted_by:
        return f"it was interrupted by {run.interrupted_by}"
    return None if run.is_finished else "its job ended without run_stop"


def take_filed_run(log: str, options: SubmissionOptions, prints_records: bool | None, has_failed: bool) -> bool:
    """Add the run that a job has only filed, unless that may be a warm-up or unredacted. Return whether so.

    `prints_records` is what earlier runs have shown. Without them, a failure after the filed run's end is the sign.
    """
    if prints_records or (prints_records is None and has_failed and read_what_is_there(records_file(log)).is_finished):
        return False
    if (is_taken := add_filed_run(log, options)) and prints_records is None:
        messages.warn(f"the job printed none of its run's records, so {log} has those of COMPLIANCE_FILE, unredacted")
    return is_taken


def clear_up(log: str) -> None:
    """Deal with the files beside a run that has been kept or set aside."""
    set_run_aside(side_files.later_runs(log), "its job had done a run already", named_after=log)
    if kept := filed_records.clear_up(log):
        messages.info(f"the job logged more than {log} holds; that is no part of the result, and is kept as {kept}")
    side_files.remove_running_marker(log)


def complete_earlier_run(log: str, options: SubmissionOptions) -> MlptoolsError | None:
    """Wait for the job of an earlier launcher, and complete its file. Return an error unless it ended well."""
    files = log, side_files.later_runs(log)
    _wait_while(lambda: any(map(is_live, files)), f"the job that is writing to {log}")
    spare = side_files.spare_link(log)
    if (job := side_files.slurm_job(log)) and os.path.lexists(spare):  # its tee process is gone too
        _wait_while(lambda: is_queued(job.id), f"Slurm job {job.id}, whose output belongs in {log}")
        if end_of_file(job.output):
            _copy_again(job.output, log, options)
    if not (os.path.exists(log) or os.path.exists(spare)):  # a spare on another machine is a dead link here
        remove_spare(log)
    elif side_files.is_incomplete(log):
        Transcript(log, options).close()
    return MlptoolsError(_UNSEEN_END) if side_files.has_running_marker(log) else None


def described(error: BaseException) -> str:
    """Return what ended a job, in one line."""
    if isinstance(error, KeyboardInterrupt):
        return "it was interrupted by Ctrl-C"
    if isinstance(error, SystemExit):
        return "it was interrupted by a signal to the launcher"
    if isinstance(error, DoomedRunError):
        return f"it was stopped, since it cannot pass: {error}"
    return str(error).partition("\n")[0] or type(error).__name__


def _wait_while(is_running: Callable[[], bool], job: str) -> None:
    if is_running():
        messages.info(f"waiting for the end of {job}")
        pause = 0.1
        while is_running():
            time.sleep(pause := min(pause * 1.05, _LONGEST_PAUSE_SECONDS))


def _copy_again(output: str, log: str, options: SubmissionOptions) -> None:
    """Make the result file anew from Slurm's file, of which it holds only the start."""
    remove_spare(log)
    side_files.remove(log)
    transcript = Transcript(log, options)
    for block in read_blocks(output, decompress=False):
        transcript.add(block)
    transcript.close()
