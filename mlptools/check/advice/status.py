"""Advice on the status of run_stop."""

from collections.abc import Iterator

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark, advice, at
from mlptools.text import show


@advice(
    "unknown-status",
    "warning",
    why="The official checker only asks that a status is there. The RCP check reads it.",
    fix='Log "success" or "aborted"; the RCP check counts anything but "success" as not converged.',
    section="§12",
)
def unknown_status(log: ExaminedLog) -> Iterator[Remark]:
    """Find a status that is neither of the two official ones."""
    if (stop := log.records.first("run_stop")) and (status := stop.meta("status")) not in ("success", "aborted"):
        yield at(stop, f"run_stop's status is {show(status)}, neither success nor aborted")


@advice(
    "aborted-run",
    "warning",
    why="The official checker passes and scores an aborted run, while the RCP check counts it as not converged.",
    fix='Log the status "success" when the target is reached.',
    section="§12",
)
def aborted_run(log: ExaminedLog) -> Iterator[Remark]:
    """Find a run that is logged as aborted although it has not missed its target."""
    stop = log.records.first("run_stop")
    if stop and stop.meta("status") == "aborted" and (log.target is None or log.target.reached):
        yield at(stop, "run_stop's status is aborted, so the RCP check counts this run as not converged")
