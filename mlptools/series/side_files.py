"""The files that lie beside a result file until its run is settled."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple


class SlurmJob(NamedTuple):
    """A submitted job, and the file in which Slurm keeps its output."""

    id: str
    output: str


def spare_link(log: str) -> str:
    """Return the link to a result file's spare copy, which is there until the result file is complete."""
    return _hidden(log, "spare")


def later_runs(log: str) -> str:
    """Return the file for the output of a job that starts again after a run that counts."""
    return f"{log}.later"


def is_incomplete(log: str) -> bool:
    """Return whether some of the job's output may still be in a spare copy alone."""
    return any(os.path.lexists(spare_link(path)) for path in (log, later_runs(log)))


def write_running_marker(log: str, job: SlurmJob | None = None) -> None:
    """Note that a run has not ended well so far. Removing the note, unlike writing one, works on a full disk."""
    with contextlib.suppress(OSError):
        Path(_hidden(log, "running")).write_bytes(os.fsencode(" ".join(job or ())))


def remove_running_marker(log: str) -> None:
    """Note that a run has ended by itself."""
    remove(_hidden(log, "running"))


def has_running_marker(log: str) -> bool:
    return os.path.exists(_hidden(log, "running"))


def slurm_job(log: str) -> SlurmJob | None:
    """Return the job of a run that is marked as running, if it was submitted to Slurm."""
    with contextlib.suppress(OSError):
        job_id, _, output = os.fsdecode(Path(_hidden(log, "running")).read_bytes()).partition(" ")
        return SlurmJob(job_id, output) if job_id.isdigit() else None
    return None


def _hidden(log: str, suffix: str) -> str:
    folder, name = os.path.split(log)
    return os.path.join(folder, f".{name}.{suffix}")


def remove(*paths: str | None) -> None:
    """Remove those of the files that are there and can be removed."""
    for path in filter(None, paths):
        with contextlib.suppress(OSError):
            os.unlink(path)
