"""Check one log, whole or while it grows."""

import os
from typing import Any

from msgspec import Struct

from mlptools.check.advice.erased_failures import erased_failure
from mlptools.check.advice.evaluation_schedule import eval_schedule
from mlptools.check.advice.unfinished_runs import forecast_of
from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Finding, Verdict, advise, by_severity
from mlptools.check.official import rulefile
from mlptools.check.official.backlog import Backlog
from mlptools.check.official.engine import Engine, Outcome
from mlptools.check.official.rulepass import Failure
from mlptools.check.official.target import find_target
from mlptools.check.options import CheckOptions, check_options
from mlptools.check.pace import Forecast, Pace
from mlptools.check.symptoms import Symptoms
from mlptools.errors import CheckError
from mlptools.records.abridge import LONG_RECORD_BYTES, abridged
from mlptools.records.deferred import with_deferred
from mlptools.records.reader import StrPath, read_blocks
from mlptools.records.record import TRACKED_STATS, Batch, Record
from mlptools.records.scanner import Scanner
from mlptools.runlog.index import RecordIndex
from mlptools.runlog.model import RunLog
from mlptools.spec import rounds, upstream
from mlptools.spec.references import Rcps
from mlptools.spec.rounds import Choice, Round
from mlptools.text import clip

DEMO_BENCHMARK = "mlptools_demo"
_DEMO_RULES = os.path.join(os.path.dirname(os.path.dirname(__file__)), "demo", "rules.yaml")
_DEMO_RULESET = "6.1.0"  # fixed, so that a later round's new keys do not fail stored demo logs


class LogResult(Struct, kw_only=True):
    """The verdict on one log, with its findings.

    `official` is false when rules or references other than the installed release's were used. `own_rcps` is the file
    of such references.
    """

    path: str
    usage: str | None = None
    ruleset: str | None = None
    benchmark: str | None = None
    division: str | None = None
    verdict: Verdict
    findings: list[Finding]
    ruleset_reason: str | None = None
    official: bool = True
    own_rcps: str | None = None
    minutes: float | None = None
    best_accuracy: Any = None  # a number, or a number by name where a benchmark has several metrics
    target: str | None = None
    pace: Pace | None = None  # of an unfinished run
    forecast: Forecast | None = None  # likewise, where there is a reference for its batch size

    @property
    def ok(self) -> bool:
        """Whether the verdict is "pass"."""
        return self.verdict == "pass"

    @property
    def has_own_rules(self) -> bool:
        """Whether a rule file other than the installed release's had a say in the verdict."""
        return not (self.official or self.own_rcps)

    @property
    def why_not_official(self) -> str | None:
        """What of the user's own was used in place of the installed release's, if anything was."""
        return None if self.official else "own RCPs" if self.own_rcps else "own rules"


def check_log(
    path: StrPath,
    ruleset: str | None = None,
    *,
    usage: str | None = None,
    config: StrPath | None = None,
    rules: StrPath | None = None,
    werror: bool = False,
    rcps: StrPath | None = None,
) -> LogResult:
    """Return the official verdict on one log, with its causes. Raise CheckError if there can be no verdict.

    Without `ruleset` and `usage`, they are inferred from the benchmark and the run's date.
    """
    checker = LogChecker(os.fspath(path), check_options(ruleset, usage, config, rules, werror, rcps))
    try:
        checker.read_file()
        return checker.finish()
    except CheckError as error:
        raise CheckError(f"{checker.path}: {error}") from None


def choose_rules(
    options: CheckOptions, benchmark: str | None, date_ms: float | None, legacy: bool
) -> tuple[Choice, str | None]:
    """Return the ruleset for a run, and the rule file that stands in for its benchmark's, if one does."""
    is_demo = benchmark == DEMO_BENCHMARK and not (options.rules or options.config or options.as_submitted)
    if is_demo and options.ruleset is None:
        choice = _round_for_demo()
    else:
        choice = rounds.choose(options.ruleset, options.usage, [benchmark] if benchmark else [], date_ms, legacy)
    return choice, _DEMO_RULES if is_demo else options.rules


def _round_for_demo() -> Choice:
    installed = rounds.matching(None, "training")
    for ruleset in installed:
        if ruleset.version == _DEMO_RULESET:
            return Choice(ruleset, "the round that the demo is written for")
    return Choice(installed[-1], "the newest")


class LogChecker:
    """Checks a log that is fed to it in blocks. Call `so_far` at any time, and `finish` once at the end."""

    def __init__(self, path: str, options: CheckOptions) -> None:
        self.path = path
        self.records = RecordIndex()
        self.crashes_official_checker = False
        self.examined: ExaminedLog | None = None  # as of the last `so_far` or `finish`
        self._options = options
        is_legacy = rounds.matching(options.ruleset, None)[0].is_legacy if options.ruleset else None
        self.scanner = Scanner(is_legacy, defers=True)
        self._waiting = Backlog()  # until the ruleset is known
        self._started: tuple[Choice, Engine] | None = None
        self._own_rules = options.rules
        self._ruleset_reason: str | None = None

    def read_file(self) -> None:
        for block in read_blocks(self.path, decompress=not self._options.as_submitted):
            self.feed(block)

    def feed(self, block: bytes) -> None:
        self._take(self.scanner.feed(block))

    @property
    def ruleset(self) -> Round:
        """The round that the records so far point to."""
        return (self._started[0] if self._started else self._chosen_rules()[0]).ruleset

    @property
    def has_chosen_rules(self) -> bool:
        """Whether `ruleset` is final."""
        return self._started is not None

    def so_far(self) -> list[Finding]:
        """Return the findings that nothing logged later can change."""
        choice, engine = self._started or self._provisional()
        outcome = engine.so_far()
        if self._started is None and self._options.ruleset is None:
            outcome = Outcome(outcome.passes, [], [])  # the round, and so every rule, is still a guess
        return self._findings(choice, outcome, is_complete=False)

    def still_missing(self) -> list[Failure]:
        """Return a failure for each required key that has not been logged yet."""
        return (self._started or self._provisional())[1].still_missing()

    def finish(self) -> LogResult:
        """Take the log as complete, and return its result."""
        self._take(self.scanner.close())
        choice, engine = self._started or self._provisional()
        recorded, outcome = self.records, engine.finish()
        findings = self._findings(choice, outcome, is_complete=True)
        log = self.examined
        assert log
        self.crashes_official_checker = recorded.has_crashing_flaw or any(each.crashes for each in outcome.failures)
        fails = recorded.last is None or recorded.has_unreadable or any(map(log.fails, outcome.failures))
        return self.result(findings, fails)

    def result(self, findings: list[Finding], fails: bool) -> LogResult:
        """Return a result with these findings, and the facts as of the last `so_far` or `finish`."""
        assert self.examined
        log, best = self.examined, self.examined.best
        config = self._options.config
        has_official_rules = not self._own_rules and (config is None or config.startswith(upstream.RULES_FOLDER))
        pace, forecast = forecast_of(log)
        return LogResult(
            path=self.path,
            usage=log.ruleset.usage,
            ruleset=log.ruleset.version,
            benchmark=log.benchmark and clip(log.benchmark),
            division=log.division and clip(log.division),
            verdict="fail" if fails else "pass",
            findings=findings,
            ruleset_reason=self._ruleset_reason,
            official=has_official_rules and not log.rcps.own_path,
            own_rcps=log.rcps.own_path if has_official_rules else None,
            minutes=log.run.minutes,
            best_accuracy=log.target.metrics(best) if log.target and best else None,
            target=log.target.words if log.target else None,
            pace=pace,
            forecast=forecast,
        )

    def _take(self, batch: Batch) -> None:
        if batch.deferred and self._may_be_ruled(TRACKED_STATS):
            batch = Batch(with_deferred(batch.records, batch.deferred), batch.flaws)
        self.records.add(batch)
        self._watch(batch)
        records = [each if len(each.raw) <= LONG_RECORD_BYTES else self._for_the_rules(each) for each in batch.records]
        if self._started:
            self._started[1].feed(records)
            return
        self._waiting.add(records)
        if self.records.first("loadgen_version") or (
            self.records.last and self.records.last.namespace == "mlperf::logging"
        ):
            raise CheckError("this is an MLPerf Inference (LoadGen) log; mlptools checks Training and HPC logs")
        if self.records.first("submission_benchmark") and (self.records.date_ms or self._options.ruleset):
            self._started, self._waiting = self._provisional(), Backlog()

    def _watch(self, batch: Batch) -> None:
        """Let a subclass see each batch before the rules do."""

    def _for_the_rules(self, record: Record) -> Record:
        """Abridge a long record that no rule can read, as it may have to wait for rule files still to come."""
        return record if self._may_be_ruled(record.key) else abridged(record)

    def _may_be_ruled(self, key: str) -> bool:
        own_keys = rulefile.load(self._options.rules).keys if self._options.rules else ()
        return bool(self._options.config) or key in own_keys or upstream.is_named_by_a_rule(key)

    def _chosen_rules(self) -> tuple[Choice, str | None]:
        """Return the rules that the records so far point to."""
        recorded = self.records
        return choose_rules(
            self._options, recorded.name("submission_benchmark"), recorded.date_ms, bool(self.scanner.legacy)
        )

    def _provisional(self) -> tuple[Choice, Engine]:
        """Return the rules that the records so far point to, and a new engine that has read those records."""
        choice, self._own_rules = self._chosen_rules()
        engine = Engine(choice.ruleset, self._options.config, self._own_rules)
        for records in self._waiting.batches():
            engine.feed(records)
        return choice, engine

    def _findings(self, choice: Choice, outcome: Outcome, is_complete: bool) -> list[Finding]:
        recorded, options, self._ruleset_reason = self.records, self._options, choice.reason
        run = RunLog(self.path, recorded)
        self.examined = log = ExaminedLog(
            run,
            choice.ruleset,
            Rcps(choice.ruleset, run.benchmark or "", options.rcps),
            outcome,
            find_target(outcome.passes),
            Symptoms(outcome.failures if recorded.last else []),
            is_own_benchmark=self._own_rules is not None,
            is_round_chosen=bool(options.config or (options.ruleset and not options.is_ruleset_inferred)),
            is_complete=is_complete,
            werror=options.werror,
        )
        findings = []
        # Most logs pass, and never load the code that explains a failure.
        if recorded.last is None and not recorded.has_unreadable and is_complete:
            from mlptools.check.explain.damaged_records import no_records

            return [no_records(self.path, self.scanner)]
        if recorded.last is None:
            log.outcome = Outcome(outcome.passes, [], [])
        if log.unexplained or recorded.flaws:
            from mlptools.check.explain.causes import diagnose

            findings = diagnose(log)
        return by_severity(findings + _advice(log, findings))


def _advice(log: ExaminedLog, causes: list[Finding]) -> list[Finding]:
    """Return the advice in line order. A key that fails gets none, and nor does a file that is not of one run."""
    if log.holds_several_runs or log.has_lost_beginning:
        return []
    explained = {(cause.key, cause.line) for cause in causes if cause.severity == "error"}

    def has_failed(advised: Finding) -> bool:
        is_early = advised.rule == eval_schedule.name and not log.run.is_finished  # it only lacks the target so far
        return bool(advised.key and log.has_failed(advised.key)) and not is_early

    found = [
        each
        for each in advise("mlptools.check.advice", log, log.path)
        if (each.key, each.line) not in explained and not has_failed(each)
    ]
    erased = {each.key: each for each in found if each.rule == erased_failure.name and each.severity == "warning"}
    return sorted((each for each in found if erased.get(each.key, each) is each), key=lambda each: each.line or 0)
