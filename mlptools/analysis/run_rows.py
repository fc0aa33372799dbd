"""Every run under some paths, as rows of one table."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, structs

from mlptools.analysis.projection import projected_minutes, scale_to, unit_of
from mlptools.analysis.systems import system_of
from mlptools.errors import CheckError
from mlptools.spec.accelerators import plain_name
from mlptools.spec.benchmarks import model_of
from mlptools.submission.load.discover import Layout, ResultFolder
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import LoggedRun, OnProgress, Result, read_layout, read_results
from mlptools.submission.score.folders import layouts_of, score_of
from mlptools.submission.table.summary import Note, joined, layout_notes
from mlptools.text import readable

Row = dict[str, Any]


class RunRows(Struct):
    """A row for each run. Each has all the `facts`, and those of the `settings` that its log gives."""

    facts: list[str]
    settings: list[str]
    rows: list[Row]
    notes: list[Note]  # on all that is left out
    inputs: list[str]  # the files that the rows rest on

    @property
    def columns(self) -> list[str]:
        return [*self.facts, *self.settings]


def read_run_rows(paths: Sequence[str], options: SubmissionOptions, on_progress: OnProgress) -> RunRows:
    """Return the runs of rounds, results and loose logs alike. Raise CheckError if there is none."""
    options = structs.replace(options, with_pace=True)
    layout = joined(layouts_of(paths, options, with_loose=True))
    submitted = read_layout(structs.replace(layout, loose=[]), options, on_progress)
    loose = read_results(
        [([each], options.logs.usage) for each in _single_logs(layout, submitted)], options, on_progress
    )
    notes, runs = layout_notes(layout), []
    for result in submitted:
        score = score_of(result, options)
        runs += [(_facts(result, run, None if score.provisional else score.minutes), run) for run in result.runs]
    for result in loose:
        (run,) = result.runs
        if run.log.last_ms is None:
            notes.append(Note(run.result.path, f"left out: {run.result.findings[0].message}"))
        else:
            runs.append((_facts(result, run, None), run))
    if not runs:
        raise CheckError(f"there is no run for a table; {notes[0].path}: {notes[0].message}")
    facts = list(runs[0][0])
    rows = [own | _settings(run, facts) for own, run in runs]
    settings = sorted({key for row in rows for key in row}.difference(facts))
    systems = filter(None, (result.folder.system_file for result in submitted))
    return RunRows(facts, settings, rows, notes, [*(run.result.path for _, run in runs), *systems])


def _single_logs(layout: Layout, submitted: Sequence[Result]) -> Iterator[ResultFolder]:
    """Yield each loose log once, as a folder of its own, since experiments side by side need not share a round."""
    seen = {os.path.realpath(run.result.path) for result in submitted for run in result.runs}
    for log in (log for folder in layout.loose for log in folder.logs):
        is_copy = log.endswith(".records") and os.path.exists(log.removesuffix(".records"))  # a launch's
        if (real := os.path.realpath(log)) not in seen and not is_copy:
            seen.add(real)
            yield ResultFolder(os.path.dirname(log) or os.curdir, [log], is_named_officially=False)


def _facts(result: Result, run: LoggedRun, score: float | None) -> Row:
    log, timing, system = run.log, run.timing, system_of(result, run)
    benchmark = run.result.benchmark or result.benchmark
    progress, unit = run.progress or (None, timing and unit_of(timing, benchmark))
    scale = scale_to(unit, timing, benchmark) if timing and unit else None
    if timing and scale and not (run.is_complete and progress):
        progress = timing.progress * scale
    return {
        "usage": result.ruleset.usage,
        "ruleset": result.ruleset.version,
        "organisation": system.organisation,
        "system": system.name,
        "system_name": system.description,
        "benchmark": benchmark,
        "model": model_of(benchmark, result.ruleset),
        "division": run.result.division,
        "accelerator": plain_name(system.accelerator),
        "accelerator_model_name": system.accelerator,
        "accelerators": system.accelerators,
        "path": run.result.path,
        "verdict": run.result.verdict,
        "status": _decoded(log.status) or None,
        "minutes": log.minutes,
        "projected_minutes": projected_minutes(timing, benchmark) if timing and not run.is_complete else None,
        "score_minutes": score,
        "progress": progress,
        "progress_unit": unit,
        "throughput": scale / timing.training.minutes / 60 if timing and scale else None,
        "seed": _decoded(log.seeds[0]) if log.seeds else None,
        "global_batch_size": _decoded(log.settings.get("global_batch_size")),
    }


def _settings(run: LoggedRun, facts: Sequence[str]) -> Row:
    """Return a run's settings by their columns. One that has the name of a fact is told apart by a prefix."""
    settings = {readable(key): _decoded(value) for key, value in run.log.settings.items() if key != "global_batch_size"}
    return {f"setting:{key}" if key in facts or not key.strip() else key: value for key, value in settings.items()}


def _decoded(value: Any) -> Any:
    return readable(value) if isinstance(value, str) else value
