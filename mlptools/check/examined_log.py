"""One log under examination: its records, its failures, and which of those are explained already."""

from msgspec import Struct

from mlptools.check.official.engine import Outcome
from mlptools.check.official.rulepass import Failure
from mlptools.check.official.target import Target
from mlptools.check.pace import Forecast, Pace
from mlptools.check.symptoms import Symptoms
from mlptools.records.record import Record
from mlptools.runlog.index import RecordIndex
from mlptools.runlog.model import RunLog
from mlptools.spec.references import Rcps
from mlptools.spec.rounds import Round


class ExaminedLog(Struct):
    """All that advice and the explanations of failures may ask about one log."""

    run: RunLog
    ruleset: Round
    rcps: Rcps
    outcome: Outcome
    target: Target | None
    unexplained: Symptoms[Failure]
    is_own_benchmark: bool
    is_round_chosen: bool  # by the user, and not by the log's date
    is_complete: bool  # false while the log is still being written
    werror: bool
    holds_several_runs: bool = False
    has_lost_beginning: bool = False
    pace_and_forecast: tuple[Pace | None, Forecast | None] | None = None  # kept by `forecast_of`

    @property
    def path(self) -> str:
        return self.run.path

    @property
    def records(self) -> RecordIndex:
        return self.run.records

    @property
    def benchmark(self) -> str | None:
        return self.run.benchmark

    @property
    def division(self) -> str | None:
        return self.run.division

    @property
    def ruled_keys(self) -> set[str]:
        """The keys that any rule file in use names."""
        return {key for rule_pass in self.outcome.passes for key in rule_pass.file.keys}

    @property
    def has_evaluated(self) -> bool:
        return self.records.first(self.target.key if self.target else "eval_accuracy") is not None

    @property
    def best(self) -> Record | None:
        """The evaluation that is nearest the target, or furthest past it."""
        return self.target.best(self.records.all(self.target.key)) if self.target else None

    def fails(self, failure: Failure) -> bool:
        """Return whether a failure fails the log. An identical repeat does so only under --werror."""
        return failure.kind != "repeated" or self.werror

    def has_failed(self, key: str) -> bool:
        """Return whether a key breaks an official rule, other than by an identical repeat."""
        return any(failure.logged_key == key and failure.kind != "repeated" for failure in self.outcome.failures)
