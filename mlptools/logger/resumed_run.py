"""Go on with a run that another process has started, such as one whose checkpoints are evaluated afterwards."""

import json
import os
from typing import Any, Literal, NamedTuple

from mlptools import messages
from mlptools.distributed.ranks import current_group
from mlptools.errors import MlptoolsError, os_reason
from mlptools.logger.ending import exception_in_flight, is_failure
from mlptools.logger.process_log import process_log
from mlptools.logger.run import Run
from mlptools.records import locks
from mlptools.records.reader import GZIP_MAGIC, StrPath, end_of_file, read_log
from mlptools.records.record import Record
from mlptools.runlog import files
from mlptools.runlog.keys import PROGRESS_UNITS, SUSPENDED
from mlptools.runlog.model import RunLog, read_run
from mlptools.text import clip, is_number, show

_SHARED_BYTES = 512


class _SoFar(NamedTuple):
    """What every rank must know of the run, though only rank 0 may see its log."""

    benchmark: str
    division: str
    ruleset: str | None
    seed: int | None
    samples: float | None
    epoch: float | None


class ResumedRun(Run):
    """A run whose clock is running already. A failure leaves it open, since its training cannot be had again."""

    def __init__(self, log_file: StrPath | None, ruleset: str | None, rules: StrPath | None) -> None:
        if process_log.run and process_log.run.state.phase != "stopped":
            raise MlptoolsError("another Run is open in this process; suspend or end that one first")
        if process_log.run:
            process_log.run.close()
        path, group = os.path.abspath(log_file or files.default_log_path()), current_group()
        with group.waiting_in("Run.resume()"):
            so_far = _shared_from(path)
            super().__init__(so_far.benchmark, division=so_far.division, ruleset=ruleset or so_far.ruleset, rules=rules)
            self._seed = so_far.seed
            self._prepare_to_train()
        self.state.progress.go_on_from(so_far.samples, so_far.epoch)
        self.state.phase, self._earlier_error = "running", exception_in_flight()
        self._evaluated_before = _accuracies()
        process_log.begin_run(self, so_far.seed or 0)

    def open(self) -> Run:
        self.state.require("entering", "running")
        return self

    def accuracy(self, value: Any, **metadata: Any) -> bool:
        super().accuracy(value, **metadata)
        # Only rank 0 knows of a result in the log that stands in this one's place.
        with current_group().waiting_in("run.accuracy()"):
            return current_group().from_rank_0(self.state.reaches_target(self.state.accuracies))

    def stop(
        self,
        success: bool | Literal["success", "aborted"] | None = None,
        *,
        time_ms: float | None = None,
        **metadata: Any,
    ) -> None:
        if success is None and is_failure(self._own_error()):
            return  # which leaves it open, as an exception always does
        # The clock is dated back to a checkpoint, so its count is too.
        accuracies = _accuracies() if time_ms is not None else []
        dated = next((each for each in accuracies if self.state.reaches_target([each])), None)
        if accuracies and (samples := (dated or accuracies[-1]).meta("samples_count")) is not None:
            metadata = {"samples_count": samples} | metadata
        super().stop(success, time_ms=time_ms, **metadata)

    def _log_accuracy(self, accuracy: Record) -> Record:
        """Keep an earlier process's result for a checkpoint that is evaluated again, as a second would fail the log."""
        for earlier in self._evaluated_before:
            if all(earlier.meta(name) == accuracy.meta(name) for name in (*PROGRESS_UNITS, "metric")):
                messages.warn(
                    f"this checkpoint's accuracy is in the log already, as {show(earlier.value)}, which stands; "
                    f"{show(accuracy.value)} is not logged"
                )
                return earlier
        return super()._log_accuracy(accuracy)

    def _stays_open(self, error: BaseException | None) -> bool:
        return error is not None or not self.state.has_reached_target()


def _accuracies() -> list[Record]:
    return process_log.recent.records(lambda key: key == "eval_accuracy")


def _shared_from(path: str) -> _SoFar:
    """Take up the log on rank 0, and give every rank what it says. If it cannot be taken up, every rank raises."""
    group = current_group()
    own, failure = None, MlptoolsError(f"rank 0 cannot resume {path}; its own output says why")
    if group.rank == 0 or not group.is_joined:
        try:
            own = _take_up(path, is_writer=group.rank == 0)
        except MlptoolsError as error:
            failure = error
    if (shared := group.from_rank_0(own, _SHARED_BYTES)) is None:
        raise failure
    if group.rank != 0:
        process_log.file.switch_to(path)
    return _SoFar(*shared)


def _take_up(path: str, is_writer: bool) -> _SoFar:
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
        process_log.file.switch_to(path, _lock(path))
        if not log.is_suspended:
            messages.info(f"{path} was not suspended, so the run goes on from its last block or epoch")
    process_log.recent.restart()
    for record in read_log(path):
        process_log.recent.add(record.key, files.line_of(record))
    return so_far


def _read(log: RunLog, benchmark: str) -> _SoFar:
    marks = log.records.all(SUSPENDED) or log.records.in_order("block_stop", "epoch_stop")
    samples, epoch, ruleset = (
        marks[-1].meta(name) if marks else None for name in ("samples_count", "epoch_num", "ruleset")
    )
    return _SoFar(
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
