"""Advice on what goes into a result's score."""

import math
import os
from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.submission.advice import ScoredResult, about
from mlptools.submission.score.result import SCALING_FILE, read_scaling
from mlptools.text import likewise, show


@advice(
    "aborted-run-scored",
    "warning",
    why="The official score never reads a run's status, so an aborted run's short time counts as a fast one.",
    fix="Repeat the run.",
    section="§12",
)
@about(ScoredResult)
def aborted_run_scored(subject: ScoredResult) -> Iterator[Remark]:
    result, score = subject.result, subject.score
    aborted = [
        (run, scored.dropped)
        for run, scored in zip(result.runs, score.runs, strict=True)
        if run.result.ok and str(run.log.status).lower() != "success" and scored.dropped != "slowest"
    ]
    if aborted and score.raw_minutes is not None:
        run, dropped = aborted[0]
        how = "as the fastest run" if dropped else "like any other run"
        message = f"{run.name} has the status {show(run.log.status or None)}, but is scored {how}"
        others = likewise(len(aborted) - 1, "more run")
        yield Remark(message + others, key="run_stop")


@advice(
    "scaling-differs",
    "warning",
    why="scaling.json sets the score's factor. The review committee may have set it, or it may be stale; the "
    "official tools overwrite or delete it.",
    fix="Keep it if the committee set it. Otherwise: mlptools score --write-scaling --force.",
    section="§12.2",
)
@about(ScoredResult)
def scaling_differs(subject: ScoredResult) -> Iterator[Remark]:
    result, score = subject.result, subject.score
    path = os.path.join(result.folder.path, SCALING_FILE)
    try:
        stored = read_scaling(result.folder.path)
    except ValueError as error:
        yield Remark(f"{SCALING_FILE} cannot be used: {error}", path=path)
        return
    if score.provisional or score.own_rcps or (score.rcp.verdict == "fail" and not score.rcp.waived):
        return  # the logs give no official factor
    from_logs = (score.rcp.factor or 1.0) if score.rcp.verdict == "pass" else 1.0
    if stored is not None and not math.isclose(stored, from_logs, rel_tol=1e-6):
        if why := score.why_no_factor:
            help = f"Keep it if the committee set it. mlptools does not replace it: {why}."
        else:
            command = f"mlptools score --ruleset {score.ruleset} --write-scaling --force"
            help = f"Keep it if the committee set it. Otherwise, with this check's other options: {command}."
        yield Remark(f"{SCALING_FILE} says {stored:.7g}, the logs give {from_logs:.7g}", path=path, help=help)
