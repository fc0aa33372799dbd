"""Go on with a run that another process has started, such as one whose checkpoints are evaluated afterwards."""

import json
import os
from typing import Any, NamedTuple

from mlptools import environment, messages
from mlptools.distributed.collectives import from_rank_0
from mlptools.distributed.ranks import current_group
from mlptools.errors import MlptoolsError, os_reason
from mlptools.logger.process_log import ProcessLog
from mlptools.records import files, locks
from mlptools.records.keys import PROGRESS_UNITS, SUSPENDED
from mlptools.records.reader import GZIP_MAGIC, end_of_file, read_log
from mlptools.records.record import Record
from mlptools.run.ending import is_failure
from mlptools.run.state import RunState
from mlptools.run.timeline import Timeline
from mlptools.runlog.model import RunLog, read_run
from mlptools.text import clip, is_number, show

_SHARED_BYTES = 512


class SoFar(NamedTuple):
    """What every rank must know of the run, though only rank 0 may see its log."""

    benchmark: str
    division: str
    ruleset: str | None
    seed: int | None
    samples: float | None
    epoch: float | None


class ResumedTimeline(Timeline):
    """The records of a run whose clock is running already. A failure leaves it open, as its training is done."""

    def __init__(self, state: RunState) -> None:
        super().__init__(state)
        self._evaluated_before = self._accuracies()

    def log_accuracy(self, accuracy: Record, is_reached: bool) -> bool:
        """Keep an earlier process's result for a checkpoint that is evaluated again, as a second would fail the log."""
        for earlier in self._evaluated_before:
            if all(earlier.meta(name) == accuracy.meta(name) for name in (*PROGRESS_UNITS, "metric")):
                messages.warn(
                    f"this checkpoint's accuracy is in the log already, as {show(earlier.value)}, which stands; "
                    f"{show(accuracy.value)} is not logged"
                )
                self.state.note_accuracy(earlier)
                break
        else:
            super().log_accuracy(accuracy, is_reached)
        with current_group().waiting_in("run.accuracy()"):  # only rank 0 knows the earlier results
            return from_rank_0(self.state.reaches_target(self.state.accuracies))

    def stop(
        self, claim: bool | str | None, error: BaseException | None, time_ms: float | None, metadata: dict[str, Any]
    ) -> None:
        if claim is None and is_failure(error):
            return
        # The clock is dated back to a checkpoint, so its count is too.
        accuracies = self._accuracies() if time_ms is not None else []
        dated = next((each for each in accuracies if self.state.reaches_target([each])), None)
        if accuracies and (samples := (dated or accuracies[-1]).meta("samples_count")) is not None:
            metadata = {"samples_count": samples} | metadata
        super().stop(claim, error, time_ms, metadata)

    def stays_open(self, error: BaseException | None) -> bool:
        return error is not None or not self.state.has_reached_target()

    def _accuracies(self) -> list[Record]:
        return self.state.recent.records(lambda key: key == "eval_accuracy")


def take_up(log: ProcessLog, name: str | None) -> SoFar:
    """Take up a run's file on rank 0, and give every rank what it says. If it cannot be taken up, every rank raises."""
    group, path = current_group(), os.path.abspath(environment.log_path(name))
    own, failure = None, MlptoolsError(f"rank 0 cannot resume {path}; its own output says why")
    if group.rank == 0 or not group.is_joined:
        try:
            if environment.read(environment.TRACE):
                from mlptools.reproduce.probe.logs import copy_for_resuming

                copy_for_resuming(environment.named_log_path(name), path)
            own = _read_as_own(log, path, is_writer=group.rank == 0)
        except MlptoolsError as error:
            failure = error
    if (shared := from_rank_0(own, _SHARED_BYTES)) is None:
        raise failure
    if group.rank != 0:
        log.file.switch_to(path)
    return SoFar(*shared)


def _read_as_own(own_log: ProcessLog, path: str, is_writer: bool) -> SoFar:
    """Read a run's log as if this process had written it. The writer also locks it."""
    if not os.path.isfile(path):
        raise MlptoolsError(f"cannot resume {path}: there is no such file")
    log = read_run(path)
    if not (log.benchmark and log.clock):
        raise MlptoolsError(f"cannot resume {path}: it holds no run that has logged its benchmark and run_start")
    if is_writer and log.status is not None:
        raise MlptoolsError(f"cannot resume {path}: it has a run_stop; leave the run with run.suspend() instead")
    if len(json.dumps(so_far := _read(log, log.benchmark))) > _SHARED_BYTES:
        raise MlptoolsError(f"cannot resume {path}: {clip(log.benchmark)} is no benchmark's name")
    if is_writer:
        own_log.file.switch_to(path, _lock(path))
        if not log.is_suspended:
            messages.info(f"{path} was not suspended, so the run goes on from its last block or epoch")
    own_log.recent.restart()
    for record in read_log(path):
        own_log.recent.add(record.key, files.line_of(record))
    return so_far


def _read(log: RunLog, benchmark: str) -> SoFar:
    marks = log.records.all(SUSPENDED) or log.records.in_order("block_stop", "epoch_stop")
    samples, epoch, ruleset = (
        marks[-1].meta(name) if marks else None for name in ("samples_count", "epoch_num", "ruleset")
    )
    return SoFar(
        benchmark,
        log.division or "closed",
        ruleset if isinstance(ruleset, str) else None,
        next((seed for seed in reversed(log.seeds) if type(seed) is int), None),
        samples if is_number(samples) else None,
        epoch if is_number(epoch) else None,
    )


def _lock(path: str) -> int:
    """Lock the file, and make sure that a record can follow what it holds."""
    try:
        with open(path, "rb") as file:
            if file.read(len(GZIP_MAGIC)) == GZIP_MAGIC:
                raise MlptoolsError(f"cannot resume {path}: it is compressed; unpack it first")
        descriptor = locks.lock(path)
        if not end_of_file(path).endswith(b"\n"):
            os.write(descriptor, b"\n")
    except BlockingIOError:
        raise MlptoolsError(f"cannot resume {path}: another process is writing to it, and must suspend first") from None
    except OSError as error:
        raise MlptoolsError(f"cannot resume {path}: {os_reason(error)}") from None
    return descriptor
