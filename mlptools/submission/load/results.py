"""Read each log of a submission once, for its verdict and for all that its result needs from it."""

import hashlib
import itertools
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from msgspec import Struct, structs

from mlptools.check.advice.logged_values import no_reference
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Remark
from mlptools.check.forecast.progress import Timing, timing_of
from mlptools.check.log import LogChecker, LogResult
from mlptools.check.official.engine import outcome_of
from mlptools.check.official.target import Target, find_target
from mlptools.check.parallel import map_in_order
from mlptools.errors import CheckError
from mlptools.records.record import Batch, Record
from mlptools.runlog.index import RecordIndex
from mlptools.runlog.losses import Losses, training_losses
from mlptools.runlog.model import RunLog
from mlptools.spec import rounds
from mlptools.spec.benchmarks import benchmark_named, official_name
from mlptools.spec.own_rcps import OwnRcps
from mlptools.spec.references import Rcps
from mlptools.spec.rounds import Round
from mlptools.spec.system_answers import flattened
from mlptools.submission.load.convergence import Convergence, ConvergenceReader
from mlptools.submission.load.discover import UNREADABLE_PATH, Layout, ResultFolder
from mlptools.submission.load.energy import has_power_folder, measure_energy
from mlptools.submission.load.logged_system import SystemWatcher
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.organisation_cache import OrganisationCache, RoundHints
from mlptools.submission.load.other_output import OutputWatcher
from mlptools.submission.load.root_flags import read_root_flags
from mlptools.text import is_number, natural_order

OnProgress = Callable[[int], None]
Reading = tuple[str, SubmissionOptions]  # a log, and the options to read it with

# BERT logs the samples that it used as train_samples, so that differs from run to run.
_NOT_HYPERPARAMETERS = ("train_samples", "config_filename", "staging_start", "staging_stop")
# Independent runs may tie on a curve with fewer different accuracies, or with fewer digits in them all.
_FEWEST_ACCURACIES, _FEWEST_DIGITS = 3, 12


class LoggedRun(Struct):
    """One run of a result: its verdict, what its log says, and what the official tools read their own way."""

    result: LogResult
    log: RunLog
    crashes: bool = False  # the official checker, and so the check of the whole submission
    seeds: tuple[tuple[str, int], ...] = ()  # (where it was logged, seed)
    seed_fault: str | None = None
    convergence: Convergence | None = None
    hyperparameter_keys: tuple[str, ...] = ()
    fingerprint: bytes | None = None
    curve: bytes | None = None  # a digest of the accuracies alone
    has_other_output: bool = False  # known only in a round that requires it
    system: dict[str, Any] = {}  # the fields of its :::SYSJSON line, flattened
    joules: float | None = None
    power_remarks: Sequence[Remark] = ()
    target: Target | None = None  # only with the log's timeline
    losses: Losses = Losses()  # of training; only with both its timeline and its pace
    timing: Timing | None = None
    progress: tuple[float, str] | None = None  # by its evaluations, with the unit
    is_complete: bool = False  # its clock has stopped, and not short of its target
    holds_several_runs: bool = False
    name: str = ""  # within its result's folder

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return {key: self.log.settings[key] for key in self.hyperparameter_keys}


class Result(Struct):
    """A folder's runs, by name, all checked under one ruleset."""

    folder: ResultFolder
    ruleset: Round
    runs: list[LoggedRun]
    own_rcps: OwnRcps | None = None
    have_jobs_ended: bool = False  # as a series knows, whose runs count even without run_stop

    @property
    def rcps(self) -> Rcps:
        return Rcps(self.ruleset, self.benchmark or "", self.own_rcps)

    @property
    def benchmark(self) -> str | None:
        name = official_name(self.folder.name)
        return name if name in self.ruleset.benchmarks else commonest(run.result.benchmark for run in self.runs)

    @property
    def is_weak_scaling(self) -> bool:
        return self.ruleset.has_weak_scaling and self.folder.scaling == "weak"

    @property
    def has_official_rules(self) -> bool:
        return not any(run.result.has_own_rules for run in self.runs)

    def part(self, runs: list[LoggedRun]) -> "Result":
        """Return the result that the folder would hold with only these of its runs."""
        paths = {run.result.path for run in runs}
        folder = structs.replace(self.folder, logs=[log for log in self.folder.logs if log in paths])
        return structs.replace(self, folder=folder, runs=runs)


def commonest(values: Iterable[str | None]) -> str | None:
    return next((value for value, _ in Counter(filter(None, values)).most_common(1)), None)


def options_in(folder: ResultFolder, options: SubmissionOptions) -> SubmissionOptions:
    """Return the options with which the official tools read the logs of this folder."""
    if folder.organisation is None:
        return options
    options = read_root_flags(folder.organisation).added_to(options)
    return structs.replace(options, logs=structs.replace(options.logs, as_submitted=True))


def read_layout(
    layout: Layout, options: SubmissionOptions, on_progress: OnProgress, cache: OrganisationCache | None = None
) -> list[Result]:
    """Read every result. Organisations side by side share a ruleset, as do one organisation's results."""
    groups: dict[tuple[str, str | None], list[ResultFolder]] = {}
    for organisation in layout.organisations:
        parent = os.path.dirname(os.path.abspath(organisation.path))
        groups.setdefault((parent, organisation.usage), []).extend(organisation.results)
    for folder in layout.results + layout.loose:
        groups.setdefault((folder.organisation or folder.path, options.logs.usage), []).append(folder)
    by_round = [(folders, usage) for (_, usage), folders in groups.items()]
    return read_results(by_round, options, on_progress, cache, {each.path for each in layout.organisations})


def read_results(
    groups: Sequence[tuple[list[ResultFolder], str | None]],
    options: SubmissionOptions,
    on_progress: OnProgress,
    cache: OrganisationCache | None = None,
    whole: Collection[str] = (),
    already_read: dict[Reading, LoggedRun] | None = None,
) -> list[Result]:
    """Read and check every log. Each group is some folders that share one ruleset, and their usage if known.

    Without --ruleset, each log is first checked under its own round. Only a log from an earlier round than
    its group's is read again. The rest of an organisation has a say in the round, unless it is read `whole` here.
    A log in `already_read` is not read, and the others are added to it.
    """
    cache = cache or OrganisationCache()
    known: dict[str, Any] = {}
    readings = {} if already_read is None else already_read

    def shared(value: Any) -> Any:
        """Return one copy of equal values, where a copy for each of thousands of runs would add up."""
        return known.setdefault(repr(value), value)

    def read(tasks: list[Reading], report: OnProgress) -> dict[str, LoggedRun]:
        unread = [task for task in tasks if task not in readings]
        new_runs = map_in_order(read_logged_run, unread, options.jobs)
        for task, run in zip(unread, new_runs, strict=True):
            run.log.settings, run.log.submission = shared(run.log.settings), shared(run.log.submission)
            run.hyperparameter_keys, run.system = shared(run.hyperparameter_keys), shared(run.system)
            readings[task] = run
            report(len(tasks))
        return {path: readings[path, own] for path, own in tasks}

    def options_for(folder: ResultFolder, **changes: Any) -> SubmissionOptions:
        own = options_in(folder, options)
        return structs.replace(own, logs=structs.replace(own.logs, **changes))

    by_folder = {folder: options_for(folder, usage=usage) for folders, usage in groups for folder in folders}
    runs = read([(log, own) for folder, own in by_folder.items() for log in folder.logs], on_progress)
    results = []
    for folders, usage in groups:
        in_part = {each.organisation for each in folders if each.organisation and each.organisation not in whole}
        hints = [cache.round_hints(path, usage) for path in in_part if options.logs.ruleset is None]
        own = [runs[log] for folder in folders for log in folder.logs]
        choice = _shared_choice(own, folders, hints, usage, options)
        usage, version = choice.ruleset.usage, choice.ruleset.version
        for folder in folders:
            logs = sorted(folder.logs, key=natural_order)
            others = [log for log in logs if (runs[log].result.usage, runs[log].result.ruleset) != (usage, version)]
            again = options_for(folder, usage=usage, ruleset=version, is_ruleset_inferred=not options.logs.ruleset)
            runs |= read([(log, again) for log in others], lambda _: None)
            results.append(_result(folder, choice, [runs[log] for log in logs], options))
    return results


def _result(folder: ResultFolder, choice: rounds.Choice, runs: list[LoggedRun], options: SubmissionOptions) -> Result:
    """Return the result of a folder's runs, each of which is told its name and the reason for its ruleset."""
    for run in runs:
        checked = run.result
        checked.ruleset_reason, run.name = choice.reason, os.path.relpath(checked.path, folder.path)
        if folder.is_named_officially:  # then its RCP check says that, once for all its runs
            checked.findings = [finding for finding in checked.findings if finding.rule != no_reference.name]
    return Result(folder, choice.ruleset, runs, options.logs.rcps)


def _shared_choice(
    runs: list[LoggedRun],
    folders: list[ResultFolder],
    hints: list[RoundHints],
    usage: str | None,
    options: SubmissionOptions,
) -> rounds.Choice:
    if own := next((run.result for run in runs if run.result.has_own_rules), None):
        return rounds.Choice(rounds.matching(own.ruleset, own.usage)[0], own.ruleset_reason or "")
    benchmarks = {run.result.benchmark or "" for run in runs} | {folder.name for folder in folders}
    benchmarks.update(*(each.benchmarks for each in hints))
    dates = [run.log.date_ms for run in runs] + [each.latest_ms for each in hints]
    latest = max(filter(None, dates), default=None)
    legacy = rounds.is_legacy_version(commonest(run.result.ruleset for run in runs))
    return rounds.choose(options.logs.ruleset, usage, benchmarks, latest, legacy)


class RunReader(LogChecker):
    """A checker that also gathers what a result needs from the log. Call `finish_run` once at the end."""

    def __init__(self, path: str, options: SubmissionOptions) -> None:
        super().__init__(path, options.logs)
        self._with_timeline, self._with_pace = options.with_timeline, options.with_pace
        self._convergence, self._output = ConvergenceReader(options.rcp_bert_train_samples), OutputWatcher()
        self._system, self._seeds = SystemWatcher(), list[Record]()

    def feed(self, block: bytes) -> None:
        super().feed(block)
        if not self.has_chosen_rules or self.ruleset.requires_whole_output:
            self._output.feed(block)
        self._system.feed(block)

    def read_run(self) -> LoggedRun:
        """Read the whole log. If it cannot be checked, its run fails with that finding."""
        path = self.path
        try:
            if os.path.exists(path) and not os.path.isfile(path):
                raise CheckError("it is not a regular file")  # and a named pipe would block for ever
            self.read_file()
            return self.finish_run()
        except CheckError as error:
            finding = UNREADABLE_PATH.found(path, f"the log cannot be checked: {error}")
            return LoggedRun(
                LogResult(path=path, verdict="fail", findings=[finding]), RunLog(path, RecordIndex()), crashes=True
            )

    def finish_run(self) -> LoggedRun:
        """Take the log as complete, and return its run."""
        result, examined = self.finish(), self.examined
        assert examined
        log = examined.run
        run = LoggedRun(result, log, self.crashes_official_checker, holds_several_runs=examined.holds_several_runs)
        run.convergence = self._convergence.read(examined.ruleset)
        run.seeds, run.seed_fault = _seeds(self._seeds, log.records)
        run.hyperparameter_keys = _hyperparameter_keys(examined)
        run.fingerprint, run.curve, run.has_other_output = fingerprint_of(log), _curve(log), self._output.has_output
        self._system.feed(b"\n")
        run.system = flattened(self._system.answers or {})
        if log.clock and log.clock.stop_ms is not None and result.ok and has_power_folder(self.path):
            run.joules, run.power_remarks = measure_energy(self.path, log.clock.stop_ms - log.clock.start_ms)
        if self._with_timeline and examined.target:
            run.target = structs.replace(examined.target, reached=None, derived=[])
        if self._with_pace:
            run.timing, run.is_complete, run.progress = timing_of(examined), _is_complete(examined), _progress(run)
        if self._with_pace and self._with_timeline:
            run.losses = training_losses(log.records)
        log.detach(self._with_timeline)
        return run

    def _watch(self, batch: Batch) -> None:
        self._convergence.add(batch)
        if self._convergence.is_full:
            self._convergence.read(self.ruleset)
        self._seeds.extend([record for record in batch.records if record.key == "seed"])


def read_logged_run(reading: Reading) -> LoggedRun:
    return RunReader(*reading).read_run()


def _is_complete(log: ExaminedLog) -> bool:
    if (log.run.minutes or 0) <= 0:
        return False
    target = log.target
    if target and log.division == "open" and not log.is_own_benchmark:  # its rule files leave out the target
        logged = {"submission_division": "closed", "submission_benchmark": log.benchmark} | log.run.settings
        target = find_target(outcome_of(log.ruleset, logged, then=log.records.all(target.key)).passes)
    return target.reached is not None if target and target.is_real else log.run.status != "aborted"


def _progress(run: LoggedRun) -> tuple[float, str] | None:
    """Return how far a run had to train by its evaluations, and the unit of that."""
    log, benchmark = run.log, benchmark_named(run.log.benchmark)
    point = max((each.progress for each in log.evaluations if each.progress is not None), default=None)
    if benchmark.evaluates_offline and run.convergence and run.convergence.point:
        point = run.convergence.point  # later checkpoints are evaluated too
    return (point, benchmark.unit_of(point, log.progress_unit)) if point and point > 0 and log.progress_unit else None


def _seeds(records: list[Record], recorded: RecordIndex) -> tuple[tuple[tuple[str, int], ...], str | None]:
    if recorded.has_unreadable:
        return (), "has an unreadable record, so the official check cannot read its seed"
    seeds = []
    for record in records:
        try:
            seeds.append(
                (sys.intern(json.dumps([record.metadata["file"], record.metadata["lineno"]])), int(record.value))
            )
        except (LookupError, TypeError, ValueError, OverflowError):
            return (), "logs a seed that is not a whole number with file and lineno metadata"
    return tuple(seeds), None if seeds else "logs no seed"


def _hyperparameter_keys(log: ExaminedLog) -> tuple[str, ...]:
    """Return the settings that all the runs of a result must share."""
    once = {key for each in log.outcome.passes for key, rule in each.file.keys.items() if rule.only_once}
    keys = (key for key in log.run.settings if key in once or key == "global_batch_size" or key.startswith("opt_"))
    return tuple(sorted(key for key in keys if key not in _NOT_HYPERPARAMETERS))


def fingerprint_of(log: RunLog) -> bytes | None:
    """Return a digest of a finished run's accuracies and times, on which independent runs never agree."""
    if (clock := log.clock) is None or clock.stop_ms is None:
        return None
    timeline = [(each.time_ms - clock.start_ms, each.value) for each in log.evaluations]
    return _digest((timeline, clock.minutes)) if timeline else None


def _curve(log: RunLog) -> bytes | None:
    """Return a digest of a run's accuracies, unless they are so few or so coarse that other runs may tie."""
    values = [each.value for each in log.evaluations]
    different = set(filter(is_number, values))
    enough = itertools.islice(filter(None, different), _FEWEST_DIGITS)  # as each has a digit
    digits = sum(len(f"{value:.5e}".partition("e")[0].strip("-0.").replace(".", "")) for value in enough)
    return _digest(values) if len(different) >= _FEWEST_ACCURACIES and digits >= _FEWEST_DIGITS else None


def _digest(value: Any) -> bytes:
    return hashlib.blake2b(repr(value).encode(), digest_size=12).digest()
