"""A whole run as a context manager."""

import atexit
import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, SupportsFloat

import msgspec
from mlperf_logging.mllog.constants import INTERVAL_END, INTERVAL_START, POINT_IN_TIME

from mlptools import environment, messages
from mlptools.check.early import EarlyCheck
from mlptools.check.options import AskedRules
from mlptools.check_mode import check_mode
from mlptools.distributed.collectives import from_rank_0
from mlptools.distributed.conditions import conditions
from mlptools.distributed.group import NUMBER_BYTES
from mlptools.distributed.ranks import current_group, warn_on_rank_0
from mlptools.distributed.seed_choice import seed_of_run
from mlptools.distributed.seeds import seeded_for_part
from mlptools.distributed.sync import barrier
from mlptools.errors import MlptoolsError, import_extra
from mlptools.logger import early_check
from mlptools.logger.emit import emit
from mlptools.logger.process_log import process_log
from mlptools.logger.values import plain
from mlptools.records.keys import RESUMED
from mlptools.records.reader import StrPath
from mlptools.records.record import TRACKED_STATS, Record
from mlptools.run.agreement import Result, agreed_result, report_difference
from mlptools.run.ending import error_at_exit, exception_in_flight, is_failure
from mlptools.run.held_settings import HeldSettings, Setting
from mlptools.run.optimizer import optimizer_name, settings_to_log
from mlptools.run.own_file import take_file
from mlptools.run.progress import SIZE_KEYS
from mlptools.run.resuming import ResumedTimeline, take_up
from mlptools.run.saved_state import SavedState
from mlptools.run.state import Phase, RunState
from mlptools.run.streams import RunStreams, warn_of_other_seeds
from mlptools.run.timeline import Timeline
from mlptools.untraced import is_being_traced, untraced

if TYPE_CHECKING:
    from mlptools.watch.watch import Watch

if environment.read(environment.TRACE):  # a try of `reproduce`, whose job may have dropped the probe from PYTHONPATH
    from mlptools.reproduce.probe.start import start

    start()

_open_runs: dict[int, "Run"] = {}  # by the process, as a forked child may log to the run's file but cannot end the run


class Run:
    """Logs a run's events in the right order, on rank 0. Every rank makes the same calls.

    Entering logs init_start, the submission's fields, the hyperparameters and the seed, which it also
    shares and applies. An exception leaves run_stop with the status "aborted".

    `seed` defaults to the one among the hyperparameters, else to the launcher's, else to a new one. All ranks draw the
    same random numbers until the first block, epoch or `advance`, and from then on each replica draws its own. With
    `per_rank=True` each rank has its own from the start, and with `per_rank=False` all share them to the end.
    `deterministic` turns on torch's deterministic algorithms. `cache_cleared` is logged only if given.
    `check` is what `start` does about a doomed run; it defaults to the settings, else "warn". `ruleset`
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
        per_rank: bool | None = None,
        deterministic: bool = False,
        cache_cleared: bool | None = None,
        log_file: StrPath | None = None,
        check: Literal["warn", "strict", "off"] | None = None,
        ruleset: str | None = None,
        rules: StrPath | None = None,
    ) -> None:
        fields = {"benchmark": benchmark, "division": division, "org": org, "platform": platform, "status": status}
        self._settings = {f"submission_{name}": value for name, value in fields.items() if value is not None}
        self._hyperparameters = dict(hyperparameters or {})
        self._seed = seed
        self._streams = RunStreams(per_rank)
        self._deterministic = deterministic
        self._cache_cleared = cache_cleared
        self._log_file = os.fspath(log_file) if log_file else None
        self._check_mode = check_mode(check)
        self._log = process_log
        self.state = RunState(benchmark, division, AskedRules(ruleset, rules), self._log.recent)
        self._timeline = Timeline(self.state)
        self._saved: SavedState | None = None  # the state that the run goes on from
        self._held = HeldSettings(self._log.recent, {})
        self._watch: Watch | None = None
        self._has_reported_difference = False
        self._earlier_error: BaseException | None = None  # which was being handled when the run was entered
        self._replaced_variables: Mapping[str, str | None] = {}

    @property
    def seed(self) -> int:
        """The seed that was logged, the same on every rank."""
        self.state.require("seed", "init", "running", "stopped")
        if self._seed is None:
            raise MlptoolsError("the resumed run's log holds no seed")
        return self._seed

    @staticmethod
    def resume(log_file: StrPath | None = None, *, ruleset: str | None = None, rules: StrPath | None = None) -> "Run":
        """Go on with the run in a log, by default $COMPLIANCE_FILE. Its clock runs, so it takes evaluations and `stop`.

        Every rank makes the call. It seeds nothing. The run is open at once, and is a context manager too. If it is
        left short of the target without `stop`, or by an exception, it can be resumed again.
        """
        _close_ended_run("suspend or end that one first")
        with current_group().waiting_in("Run.resume()"):
            so_far = take_up(process_log, os.fspath(log_file) if log_file else None)
            ruleset = ruleset or so_far.ruleset
            run = Run(so_far.benchmark, division=so_far.division, seed=so_far.seed, ruleset=ruleset, rules=rules)
            run._prepare_to_train()
        run.state.progress.go_on_from(so_far.samples, so_far.epoch)
        run._timeline = ResumedTimeline(run.state)
        run._become_open("running")
        return run

    def __enter__(self) -> "Run":
        return self.open()

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close(error)

    def open(self) -> "Run":
        """Begin the run, as entering a `with` block does. It is for code that is made of hooks."""
        self.state.require("entering", "running" if self._is_resumed else "new")
        if self._is_resumed:
            return self
        _close_ended_run("a log holds one run, so end that one first")
        with current_group().waiting_in("Run()"):
            barrier()  # every rank's earlier records are written
            self._seed = seed_of_run(self._seed, self._hyperparameters.pop("seed", None))
            take_file(self._log, self._log_file)
        self._streams.seed(self._seed, self._deterministic)
        self._become_open("init")
        rulebook = self.state.rulebook  # on every rank, so that none reads it on the clock
        prerequisites = rulebook.prerequisites_with({"opt_name": self._hyperparameters.get("opt_name")})
        self._held = HeldSettings(self._log.recent, prerequisites)
        if self._cache_cleared is not None:
            self.log("cache_clear", self._cache_cleared)
        self._timeline.mark(INTERVAL_START, "init_start")
        self.log_all(self._settings)
        self._log_seed()
        self.log_all(self._hyperparameters)
        if self._saved:
            self._log_resumption(self._saved)
        return self

    def close(self, error: BaseException | None = None) -> None:
        """End the run, as leaving a `with` block does, with the exception that ends it if there is one.

        It does nothing for a run that is not open, and waits for no rank.
        """
        if self.state.phase == "new":
            return
        try:
            if self.state.phase != "stopped" and open_run() is self and current_group().rank == 0:
                self._log_held_settings()
                self._timeline.leave(error)
                self._warn_of_other_seeds()
        finally:
            self.state.phase = "stopped"
            if open_run() is self:
                del _open_runs[os.getpid()]
                self._log.file.unlock()
                self._log.recent.restart()  # later records stay in the run's file, and none is the next run's
                environment.replace(self._replaced_variables)

    @untraced
    def log(self, key: str, value: Any = None, **metadata: Any) -> None:
        """Log one event, such as a hyperparameter, on rank 0. It waits for no other rank.

        A setting whose rule reads another one is held back until that is logged, or until `start`.
        """
        self.state.require("log()", "init", "running", "stopped")
        self.state.note_setting(key, value)
        if current_group().rank == 0:
            if key == "seed" and value != self._seed:
                messages.warn(f"seed {value} is logged, but the run applied seed {self._seed}; pass seed= to Run")
            for setting in self._held.in_order(Setting(key, value, _flattened(metadata))):
                emit(POINT_IN_TIME, *setting, stack_offset=1)
            if open_run() is None:
                self._log.recent.restart()  # a late record of this run is not an early one of the next

    def log_all(self, values: Mapping[str, Any]) -> None:
        """Log an event for each key and value."""
        for key, value in values.items():
            self.log(key, value)

    def log_optimizer(self, optimizer: Any) -> None:
        """Log a torch optimizer's name and settings, under the keys that the benchmark's rules ask for.

        A key that is logged already is left out, unless the optimizer has another value: that is logged too, with a
        warning, since the log must show what is in use. An optimizer of an unknown kind overrules nothing.
        """
        self.state.require("log_optimizer()", "init", "running")
        name = optimizer_name(optimizer)  # on every rank, so that all refuse what is no optimizer
        if current_group().rank == 0:
            logged = self._held.values() | self._log.recent.settings()
            self.log_all(settings_to_log(optimizer, name, self.state.rulebook, logged))

    def seeded_for(self, part: int) -> contextlib.AbstractContextManager[None]:
        """Give the code inside random streams of its own, to build a pipeline stage or a shard with this number.

        Ranks that pass one number draw alike. Afterwards the run's streams go on from where they were.
        """
        return seeded_for_part(self.seed, part)

    def watch(self, model: Any = None, loader: Any = None) -> None:
        """Check that the ranks' weights agree, and that their samplers share out the data and follow the seed.

        Call it on every rank before `start`, with the model as it will train. It reads no sample, and leaves the
        generators as they were. It warns, or in strict mode raises DoomedRunError on every rank.
        """
        self.state.require("watch()", "init", "running")
        with contextlib.nullcontext() if loader is None else self._streams.as_in_training():
            self._look(model, loader)

    def start(self) -> None:
        """End initialisation, check the log so far, and start the clock. Touch no data before this returns."""
        self.state.require("start()", "init")
        early_check.require_group(self._check_mode)
        with current_group().waiting_in("run.start()"):
            barrier()  # init_stop says that every rank is ready
            self._log_held_settings()
            self._timeline.mark(INTERVAL_END, "init_stop")
            self._warn_of_other_seeds()
            self._prepare_to_train()
            self._check_settings()
            if self._saved:
                self._streams.restore(self._saved)  # only now has the script drawn all that it draws to set itself up
            self._streams.prepare_to_train()
            barrier()  # so that the check is not on the clock
            self._timeline.mark(INTERVAL_START, "run_start")
            self.state.phase = "running"
            barrier()  # no rank may touch data before the clock runs

    def advance(self, samples: SupportsFloat) -> None:
        """Count samples that were trained on, by all ranks together; later events carry the total.

        Now and then, rank 0 logs the total and the pace as tracked_stats. It waits for no rank and no device.
        """
        progress = self.state.progress
        progress.add(samples)
        if is_being_traced() or self.state.phase != "running":
            return
        self._streams.begin_training()
        if "eval" not in self.state.open_intervals and (stats := progress.pace()):
            self.log(TRACKED_STATS, stats, samples_count=progress.samples)

    @untraced
    def should_evaluate(self) -> bool:
        """Return whether the closed division's schedule has an evaluation at the samples counted so far.

        It is true from the step that reaches a point of the schedule, until the run evaluates or trains on. It waits
        for no rank, and raises MlptoolsError if the schedule is not known.
        """
        self.state.require("should_evaluate()", "init", "running", "stopped")
        return self.state.progress.is_evaluation_due()

    def block(self, **metadata: Any) -> contextlib.AbstractContextManager[None]:
        """Log the start and the end of the training between two evaluations."""
        return self._interval("block", metadata)

    def epoch(self, number: int, **metadata: Any) -> contextlib.AbstractContextManager[None]:
        """Log the start and the end of one pass over the data, counted from 1. Later events carry the number."""
        self.state.progress.epoch = number
        return self._interval("epoch", metadata)

    def evaluation(self, **metadata: Any) -> contextlib.AbstractContextManager[None]:
        """Log the start and the end of an evaluation. Its accuracy gets the same metadata."""
        return self._interval("eval", metadata)

    def begin_block(self, **metadata: Any) -> None:
        """Log the start of what `block` wraps."""
        self._begin("block", metadata)

    def end_block(self, **metadata: Any) -> None:
        """Log the end of the open block."""
        self._end("block", metadata)

    def begin_epoch(self, number: int, **metadata: Any) -> None:
        """Log the start of what `epoch` wraps."""
        self.state.progress.epoch = number
        self._begin("epoch", metadata)

    def end_epoch(self, **metadata: Any) -> None:
        """Log the end of the open epoch."""
        self._end("epoch", metadata)

    def begin_evaluation(self, **metadata: Any) -> None:
        """Log the start of what `evaluation` wraps."""
        self._begin("eval", metadata)

    def end_evaluation(self, **metadata: Any) -> None:
        """Log the end of the open evaluation."""
        self._end("eval", metadata)

    @untraced
    def accuracy(self, value: Any, **metadata: Any) -> bool:
        """Log an evaluation's result, and return whether it reaches the benchmark's target. Every rank makes the call.

        A rank that has no value passes None, and the lowest rank that has one gives it. Values that differ by more
        than rounding draw a warning, or in strict mode raise DoomedRunError on every rank.
        """
        self.state.require("accuracy()", "init", "running", "stopped")
        metadata = plain(_flattened(metadata), "eval_accuracy")
        if (result := self._agree_on(value, metadata)) is None:
            self.state.progress.note_evaluation()
            warn_on_rank_0("run.accuracy() got None on every rank, so nothing is logged")
            return False
        if result.difference and not self._has_reported_difference:
            report_difference(result, is_strict=self._check_mode == "strict")
            self._has_reported_difference = True
        return self._log_result(result, metadata)

    def stop(
        self,
        success: bool | Literal["success", "aborted"] | None = None,
        *,
        time_ms: float | None = None,
        **metadata: Any,
    ) -> None:
        """Stop the clock once every rank is done. `time_ms` dates it back, for an offline evaluation.

        Without `success`, the run has succeeded unless it is short of a known target, or an exception is in flight.
        After an exception it then waits for no rank.
        """
        if self.state.phase == "stopped" and not self._timeline.is_suspended:
            return  # as in a `finally` after the loop's own call
        self.state.require("stop()", "running")
        error = self._own_error()
        if success is not None or not is_failure(error):  # the other ranks may never come
            with current_group().waiting_in("run.stop()"):
                barrier()
        if open_run() is self:
            self._timeline.stop(success, error, time_ms, _flattened(metadata))
            self._warn_of_other_seeds()

    def suspend(self) -> None:
        """Leave the run without run_stop, so that another process can `resume` it, evaluate it and stop its clock."""
        self.state.require("suspend()", "running")
        with current_group().waiting_in("run.suspend()"):
            barrier()
            self._timeline.suspend()
            self.close()
            barrier()  # no rank may resume before rank 0 has let go of the file

    def state_dict(self) -> dict[str, Any]:
        """Return this rank's part of a checkpoint: the seed, the progress and the generators. It waits for no rank."""
        self.state.require("state_dict()", "init", "running", "stopped")
        return msgspec.structs.asdict(self._streams.saved(self.seed, self.state.progress))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from this rank's `state_dict`, and log that the run was resumed.

        Call it before entering: the script then sets itself up with the same draws as the first time. Called later, it
        restores the generators at once, and logs the state's seed too. Training begins with them as they were saved.
        """
        self.state.require("load_state_dict()", "new", "init", "running")
        saved = SavedState.from_dict(state)
        if self.state.phase != "new":
            self._streams.restore(saved)
        if self.state.phase == "running":
            self._streams.prepare_to_train()
        self._streams.take_option_from(saved)
        self._saved, self._seed, is_other_seed = saved, saved.seed, self._seed != saved.seed
        if self.state.phase != "new":
            if is_other_seed:
                self._change_seed(saved.seed)
                self._log_seed()
            self._log_resumption(saved)

    def _log_resumption(self, saved: SavedState) -> None:
        self.state.progress.go_on_from(saved.samples, saved.epoch, saved.evaluated, saved.dropped)
        self.log(RESUMED, True, **self.state.progress.metadata())

    @property
    def _is_resumed(self) -> bool:
        return isinstance(self._timeline, ResumedTimeline)

    @functools.cached_property
    def _early_check(self) -> EarlyCheck:
        return early_check.new_check(*self.state.rules)

    def _become_open(self, phase: Phase) -> None:
        """Make this the process's open run, and tell the workers that it will start of its file and seed."""
        self.state.phase, self._earlier_error, _open_runs[os.getpid()] = phase, exception_in_flight(), self
        variables = {environment.LOG_FILE: self._log.file.path, environment.RUN_SEED: str(self._seed or 0)}
        self._replaced_variables = environment.replace(variables)

    def _change_seed(self, seed: int) -> None:
        self._seed, os.environ[environment.RUN_SEED] = seed, str(seed)

    def _watcher(self) -> "Watch":
        import_extra("torch", "torch")
        from mlptools.watch.watch import Watch

        self._watch = self._watch or Watch(self._check_mode == "strict", lambda: self.seed)
        return self._watch

    def _look(self, model: Any, loader: Any, with_hooks: bool = True) -> None:
        """Do the checks of `watch`, and show the model to the probe if this is a try of `reproduce`."""
        warnings = self._watcher().look(model, loader, is_on_clock=self.state.phase == "running")
        if environment.read(environment.TRACE):
            from mlptools.reproduce.probe import batches

            batches.follow(model if with_hooks else None, loader, warnings)

    def _check_settings(self) -> None:
        early_check.enforce(self._check_mode, lambda: self._early_check, on_every_rank=True)
        if self._check_mode != "off":
            self.state.progress.warn_if_epochs_are_unknown()

    def _warn_of_other_seeds(self) -> None:
        if not (self._is_resumed or self._timeline.is_suspended):
            warn_of_other_seeds(self.seed)

    def _agree_on(self, value: Any, metadata: dict[str, Any]) -> Result | None:
        value, metadata = plain([value, self.state.with_progress(metadata)], "eval_accuracy")
        return agreed_result(value, value is not None and self.state.judge(Record("eval_accuracy", value, metadata, 0)))

    def _log_result(self, result: Result, metadata: dict[str, Any]) -> bool:
        accuracy = Record("eval_accuracy", result.value, plain(self.state.with_progress(metadata), "eval_accuracy"), 0)
        self.state.progress.note_evaluation()
        return self._timeline.log_accuracy(accuracy, result.is_reached)

    def _log_held_settings(self) -> None:
        for setting in self._held.rest():
            emit(POINT_IN_TIME, *setting, stack_offset=1)

    def _prepare_to_train(self) -> None:
        """Share the sizes that only rank 0 may have logged, and work out from them what must not cost clock time."""
        progress = self.state.progress
        self.state.prepare_to_judge()
        sizes = [progress.sizes.get(key) for key in SIZE_KEYS]
        sizes = from_rank_0(sizes, 2 * NUMBER_BYTES)
        for key, size in zip(SIZE_KEYS, sizes, strict=True):
            progress.note_setting(key, size)
        _ = progress.schedule

    def _log_seed(self) -> None:
        self.log("seed", self._seed, **conditions(self._streams.per_rank))

    @contextlib.contextmanager
    def _interval(self, name: str, metadata: dict[str, Any]) -> Iterator[None]:
        self._begin(name, metadata)
        yield  # an interval that an exception cuts short did not end, and gets no record that says so
        if not self._timeline.is_suspended:  # which has ended it
            self.state.open_intervals[name] = _flattened(metadata)  # an inner interval of the same kind has taken it
            self._end(name, {})

    @untraced
    def _begin(self, name: str, metadata: dict[str, Any]) -> None:
        self.state.require(f"{name}_start", "running", "stopped")
        if name != "eval":
            self._streams.begin_training()
        self._timeline.begin(name, _flattened(metadata))

    @untraced
    def _end(self, name: str, metadata: dict[str, Any]) -> None:
        self._timeline.end(name, _flattened(metadata))
        if name == "epoch" and self._watch and self.state.phase == "running":
            self._watch.end_epoch()

    def _own_error(self) -> BaseException | None:
        """Return the exception in flight, unless the whole run lies in the code that handles it."""
        return None if (error := exception_in_flight()) is self._earlier_error else error


def open_run() -> Run | None:
    """Return the run that this process has opened and not closed, if any."""
    return _open_runs.get(os.getpid())


def _close_ended_run(remedy: str) -> None:
    if run := open_run():
        if run.state.phase != "stopped":
            raise MlptoolsError(f"another Run is open in this process; {remedy}")
        run.close()


@atexit.register
def _close_at_exit() -> None:
    """End a run that was opened by a hook, if the process ends before the hook that would close it."""
    if run := open_run():
        run.close(error_at_exit(run.state))


def _flattened(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return keywords as one dict of metadata, merging in a `metadata={...}` as mllog takes it."""
    nested = keywords.get("metadata")
    if not isinstance(nested, Mapping):
        return keywords
    return {**nested, **{name: value for name, value in keywords.items() if name != "metadata"}}
