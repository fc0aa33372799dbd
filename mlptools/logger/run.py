"""A whole run as a context manager."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Mapping
from types import TracebackType
from typing import Any, Literal

from mlperf_logging.mllog.constants import INTERVAL_END, INTERVAL_START, POINT_IN_TIME

import mlptools.logger.events  # noqa: F401 (so that records from mllog's own logger reach the run too)
from mlptools import messages, settings
from mlptools.dist.ranks import rank_for_logging
from mlptools.dist.seeds import seed_everything
from mlptools.dist.sync import barrier
from mlptools.errors import CheckError, MlptoolsError
from mlptools.logger import preflight, seeding
from mlptools.logger.emit import callers_place, emit
from mlptools.logger.journal import journal
from mlptools.logger.logfile import RUN_SEED_VARIABLE, log_file
from mlptools.logger.pairing import paired
from mlptools.logger.runfile import take_file
from mlptools.logger.sigterm import SigtermGuard
from mlptools.logger.waiting import waiting_in
from mlptools.records.files import INTERRUPTED_BY, LOG_VARIABLE
from mlptools.records.reader import StrPath

_open_run: "Run | None" = None


class Run:
    """Logs a run's events in the right order, on rank 0. Every rank makes the same calls.

    Entering logs init_start, the submission's fields, the hyperparameters and the seed, which it also
    shares and applies. An exception or SIGTERM leaves run_stop with the status "aborted".

    `seed` defaults to the one among the hyperparameters, else to the launcher's, else to a new one. Each rank
    gets its own random streams from it, unless `per_rank` is false. `cache_cleared` is logged only if given.
    `check` is what `start` does about a doomed run; it defaults to $MLPTOOLS_CHECK, else "warn". `ruleset`
    and `rules` are for that check, as in `check_log`.
    """

    def __init__(
        self,
        benchmark: str,
        *,
        division: str = "closed",
        org: str | None = None,
        platform: str | None = None,
        status: str | None = None,
        hyperparameters: Mapping[str, Any] | None = None,
        seed: int | None = None,
        per_rank: bool = True,
        cache_cleared: bool | None = None,
        log_file: StrPath | None = None,
        check: Literal["warn", "strict", "off"] | None = None,
        ruleset: str | None = None,
        rules: StrPath | None = None,
    ) -> None:
        if check not in (None, *settings.MODES):
            raise ValueError(f"check is {check!r}, expected 'warn', 'strict' or 'off'")
        fields = {"benchmark": benchmark, "division": division, "org": org, "platform": platform, "status": status}
        self._settings = {f"submission_{name}": value for name, value in fields.items() if value is not None}
        self._hyperparameters = dict(hyperparameters or {})
        self._seed = seed
        self._per_rank = per_rank
        self._cache_cleared = cache_cleared
        self._log_file = os.fspath(log_file) if log_file else None
        self._check_mode = check or settings.check_mode()
        self._rules = preflight.Rules(ruleset, rules)
        self._guard = SigtermGuard(lambda: self._log_stop("aborted", {INTERRUPTED_BY: "SIGTERM"}))
        self._phase = "new"
        self._stop_lock = threading.Lock()
        self._pid = os.getpid()
        self._replaced_variables: dict[str, str | None] = {}
        self._samples: int | None = None
        self._epoch: int | None = None
        self._evaluated_at: dict[str, Any] = {}  # the open evaluation's metadata, which its accuracy shares
        self._has_warned_of_progress = False

    @property
    def seed(self) -> int:
        """The seed that was logged, the same on every rank."""
        self._require("seed", "init", "running", "stopped")
        assert self._seed is not None
        return self._seed

    def __enter__(self) -> "Run":
        global _open_run
        self._require("entering", "new")
        if _open_run and _open_run._pid == os.getpid():
            if _open_run._phase != "stopped":
                raise MlptoolsError("another Run is open in this process; a log holds one run, so end that one first")
            _open_run._leave()
        place = callers_place()
        with waiting_in(f"Run() at {place}"):
            with paired("Run()", place):
                barrier()  # every rank's earlier records are written
            seed = seeding.agreed_seed(self._seed, self._hyperparameters.pop("seed", None))
            path = take_file(self._log_file)
        self._seed = seed_everything(seed, per_rank=self._per_rank)
        _open_run, self._phase, self._pid = self, "init", os.getpid()
        for name, value in {LOG_VARIABLE: path, RUN_SEED_VARIABLE: str(seed)}.items():  # for the workers that it starts
            self._replaced_variables[name], os.environ[name] = os.environ.get(name), value
        if rank_for_logging() == 0:
            self._guard.install()
        if self._cache_cleared is not None:
            self.log("cache_clear", self._cache_cleared)
        self._mark(INTERVAL_START, "init_start")
        self.log_all(self._settings | {"seed": self._seed} | self._hyperparameters)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        # No barrier here: the other ranks may be dead, or waiting in a collective.
        try:
            if self._phase != "stopped" and rank_for_logging() == 0:
                self._log_stop(*self._outcome(error))
        finally:
            self._leave()

    def log(self, key: str, value: Any = None, **metadata: Any) -> None:
        """Log one event, such as a hyperparameter, on rank 0. It waits for no other rank."""
        self._require("log()", "init", "running", "stopped")
        if rank_for_logging() == 0:
            if key == "seed" and value != self._seed:
                messages.warn(f"seed {value} is logged, but the run applied seed {self._seed}; pass seed= to Run")
            emit(POINT_IN_TIME, key, value, _flattened(metadata), stack_offset=1)
            if _open_run is None:
                journal.restart()  # a late record of this run is not an early one of the next

    def log_all(self, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            self.log(key, value)

    def start(self) -> None:
        """End initialisation, check the log so far, and start the clock. Touch no data before this returns."""
        self._require("start()", "init")
        preflight.require_group(self._check_mode)
        place = callers_place()
        with waiting_in(f"run.start() at {place}"):
            with paired("run.start()", place, starts_clock=True):
                barrier()  # init_stop says that every rank is ready
            self._mark(INTERVAL_END, "init_stop")
            seeding.warn_of_other_seeds(self.seed)
            preflight.check_in_mode(self._check_mode, self._rules, preflight.broadcast_decision)
            barrier()  # so that the check is not on the clock
            self._mark(INTERVAL_START, "run_start")
            self._phase = "running"
            barrier()  # no rank may touch data before the clock runs

    def advance(self, samples: int) -> None:
        """Count samples that were trained on, by all ranks together; later events carry the total."""
        self._samples = (self._samples or 0) + samples

    def block(self, **metadata: Any) -> contextlib.AbstractContextManager[None]:
        """The training between two evaluations."""
        return self._interval("block", metadata)

    def epoch(self, number: int, **metadata: Any) -> contextlib.AbstractContextManager[None]:
        """One pass over the data, counted from 1; later events carry the number."""
        self._epoch = number
        return self._interval("epoch", metadata)

    def evaluation(self, **metadata: Any) -> contextlib.AbstractContextManager[None]:
        return self._interval("eval", metadata)

    def accuracy(self, value: Any, **metadata: Any) -> None:
        """An evaluation's result."""
        self.log("eval_accuracy", value, metadata=self._with_progress(_flattened(metadata)))

    def stop(
        self, success: bool | Literal["success", "aborted"] = True, *, time_ms: float | None = None, **metadata: Any
    ) -> None:
        """Stop the clock once every rank is done. `time_ms` dates it back, for an offline evaluation."""
        if self._phase != "stopped" or not self._stop_lock.locked():  # SIGTERM may have stopped it already
            self._require("stop()", "running")
        with waiting_in(f"run.stop() at {callers_place()}"):
            barrier()
        status = success if isinstance(success, str) else "success" if success else "aborted"
        metadata = self._progress() | _flattened(metadata)
        if self._guard.has_come() and not (status == "success" and self._has_reached_target()):
            status, metadata = "aborted", metadata | {INTERRUPTED_BY: "SIGTERM"}
        self._log_stop(status, metadata, time_ms)

    @contextlib.contextmanager
    def _interval(self, name: str, metadata: dict[str, Any]) -> Iterator[None]:
        self._require(f"{name}_start", "running", "stopped")
        metadata = _flattened(metadata)
        is_first = name != "eval" and not self._progress()
        opening = {"samples_count": 0} | metadata if is_first and "epoch_count" not in metadata else metadata
        self._mark(INTERVAL_START, f"{name}_start", self._with_progress(opening))
        self._evaluated_at = metadata if name == "eval" else {}
        yield  # an interval that an exception cuts short did not end, and gets no record that says so
        self._mark(INTERVAL_END, f"{name}_stop", self._with_progress(metadata))
        self._evaluated_at = {}

    def _progress(self) -> dict[str, Any]:
        known = {"samples_count": self._samples, "epoch_num": self._epoch}
        return {name: value for name, value in known.items() if value is not None}

    def _with_progress(self, metadata: dict[str, Any]) -> dict[str, Any]:
        merged = self._progress() | self._evaluated_at | metadata
        if (
            not merged.keys() & {"samples_count", "epoch_num", "first_epoch_num", "step_num"}
            and not self._has_warned_of_progress
        ):
            self._has_warned_of_progress = True
            messages.warn("the rules want samples_count or epoch_num here: call run.advance(samples), or pass it")
        return merged

    def _mark(self, event_type: str, key: str, metadata: Any = None, time_ms: float | None = None) -> None:
        if rank_for_logging() == 0:
            emit(event_type, key, metadata=metadata, time_ms=time_ms, stack_offset=1)

    def _log_stop(self, status: str, metadata: dict[str, Any] | None = None, time_ms: float | None = None) -> None:
        """Once only, whichever of stop, an exception and SIGTERM comes first, and never from a forked child."""
        if os.getpid() == self._pid and self._stop_lock.acquire(blocking=False):
            self._phase = "stopped"
            self._mark(INTERVAL_END, "run_stop", {"status": status} | (metadata or {}), time_ms)
            seeding.warn_of_other_seeds(self.seed)

    def _outcome(self, error: BaseException | None) -> tuple[str, dict[str, Any], float]:
        """Return the status, metadata and time of run_stop for a run that ends without `stop`."""
        now_ms = int(time.time() * 1000)
        if self._guard.has_come():
            return "aborted", {INTERRUPTED_BY: "SIGTERM"}, now_ms
        is_exit = isinstance(error, SystemExit) and not error.code
        if error is None or is_exit:
            if self._has_reached_target():
                return "success", {}, now_ms
            if not (is_exit and self._guard.may_have_missed_it()):
                messages.warn('the run ended without run.stop() and short of a known target, so it is "aborted"')
                return "aborted", {}, now_ms
        return "aborted", {INTERRUPTED_BY: type(error).__name__}, now_ms

    def _has_reached_target(self) -> bool:
        from mlptools.check.live import has_reached_target

        try:
            return has_reached_target(b"".join(entry.line for entry in journal.entries()), self._rules.options())
        except CheckError:
            return False

    def _leave(self) -> None:
        global _open_run
        self._phase = "stopped"
        if _open_run is not self:
            return
        _open_run = None
        self._guard.remove()
        log_file.release()
        journal.restart()
        for name, value in self._replaced_variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def _require(self, what: str, *phases: str) -> None:
        if self._phase not in phases:
            state = {
                "new": "has not been entered",
                "init": "has not been started",
                "running": "has been started",
                "stopped": "has ended",
            }
            raise MlptoolsError(f"{what} is out of place: the run {state[self._phase]}")


def _flattened(keywords: dict[str, Any]) -> dict[str, Any]:
    """Takes mllog's `metadata={...}` as well as keywords."""
    nested = keywords.get("metadata")
    if not isinstance(nested, Mapping):
        return keywords
    return {**nested, **{name: value for name, value in keywords.items() if name != "metadata"}}
