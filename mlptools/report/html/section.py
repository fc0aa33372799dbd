"""What the page says about one result."""

import os
from functools import cached_property

from mlptools.check.summary import FolderResult
from mlptools.report.columns import Column, differences, filled, numbers, words
from mlptools.report.html.evaluations import EvaluationTable, evaluation_tables
from mlptools.report.html.run_charts import MOST_RUNS_DRAWN, run_charts
from mlptools.report.selection import Entry
from mlptools.runlog.model import RunLog, Span
from mlptools.runlog.same_value import are_different
from mlptools.spec.accelerators import plain_name
from mlptools.submission.load.results import Result, commonest
from mlptools.submission.load.system import accelerators_of, read_system
from mlptools.submission.score.result import Score
from mlptools.text import clip, printable, show

_MOST_METRICS = 4


class Section:
    """A result with its score, its findings and its system. `folder` is None for logs that are judged one by one."""

    def __init__(
        self, anchor: str, name: str, result: Result, score: Score, folder: FolderResult | None, findings: list[Entry]
    ) -> None:
        self.anchor, self.name, self.result, self.score = anchor, name, result, score
        if folder is None:
            self.verdict = "pass" if all(run.result.ok for run in result.runs) else "fail"
        else:
            self.verdict = "skipped" if folder.kind == "skipped" else folder.verdict
        self.findings = findings
        self.charts = run_charts(result, score)
        self.runs_not_drawn = max(0, len(result.runs) - MOST_RUNS_DRAWN)

        system = read_system(result.folder.system_file) or {}
        model, self.accelerators = accelerators_of(system)
        self.accelerator = printable(model) if model else None
        self.plain_accelerator = plain_name(self.accelerator) or "unnamed"
        self.system = printable(str(system.get("system_name") or "").strip())
        self.framework = printable(str(system.get("framework") or "").strip())
        division = system.get("division") or commonest(run.result.division for run in result.runs)
        self.division = clip(str(division or ""))

    @cached_property
    def organisation(self) -> str:
        """The name of the organisation's folder, or else the one that the logs give."""
        if folder := self.result.folder.organisation:
            return printable(os.path.basename(os.path.abspath(folder)))
        return clip(commonest(str(run.log.submission.get("org") or "") for run in self.result.runs) or "")

    @property
    def benchmark(self) -> str:
        """The benchmark's name. Weak scaling counts as another benchmark, as its time measures other work."""
        return clip(self.score.benchmark or "unknown") + (" (weak)" if self.result.is_weak_scaling else "")

    @property
    def merit(self) -> float | None:
        """The number that ranks the result: its minutes, or in weak scaling its models a minute."""
        return self.score.throughput.models_per_minute if self.score.throughput else self.score.minutes

    @property
    def unit(self) -> str:
        """What `merit` counts."""
        return "models a minute" if self.result.is_weak_scaling else "minutes"

    def count(self, grade: str) -> int:
        """Return how many of the findings have a grade, such as "warning"."""
        return sum(entry.grade == grade for entry in self.findings)

    def settings(self) -> list[tuple[str, str | None]]:
        """Return each logged setting with its value, or with None where the runs disagree."""
        logs = [run.log.settings for run in self.result.runs]
        values = {key: [own[key] for own in logs if key in own] for key in sorted(set().union(*logs))}
        return [(clip(key), None if are_different(each) else show(each[0])) for key, each in values.items()]

    def runs_table(self) -> list[Column]:
        """Return a row for each run."""
        runs, scored = self.result.runs, self.score.runs
        best = [run.result.best_accuracy for run in runs]
        metrics = list(dict.fromkeys(name for each in best if isinstance(each, dict) for name in each))
        return filled(
            words("Run", [run.name for run in runs], "keyed-name" if len(runs) > 1 else "name"),
            words("Verdict", [run.verdict for run in scored], "badges"),
            numbers("Minutes", [run.minutes for run in scored], 3),
            numbers("Untimed init, minutes", [_init_minutes(run.log) for run in runs], 2),
            numbers("Converged at", [run.convergence for run in scored], 3),
            numbers("Best accuracy", [None if isinstance(each, dict) else each for each in best], 5),
            *(
                numbers(f"Best {clip(name)}", [each.get(name) if isinstance(each, dict) else None for each in best], 5)
                for name in metrics[:_MOST_METRICS]
            ),
            numbers("Joules", [run.energy_joules for run in scored]),
            words("Dropped from the score", [run.dropped if len(runs) > 1 else None for run in scored]),
        )

    def evaluations(self) -> list[EvaluationTable]:
        """Return a table of each run's evaluations."""
        return evaluation_tables((printable(run.name), run) for run in self.result.runs)

    def differences_table(self) -> list[Column]:
        """Return the hyperparameters that differ between the runs, or no columns if none does."""
        columns = differences([run.hyperparameters for run in self.result.runs])
        return [words("Run", [run.name for run in self.result.runs], "name"), *columns] if columns else []


def _init_minutes(log: RunLog) -> float | None:
    if log.init is None:
        return None
    return (Span(log.init.start_ms, log.clock.start_ms) if log.clock else log.init).minutes
