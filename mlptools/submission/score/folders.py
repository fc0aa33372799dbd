"""Score folders of logs, and write scaling.json when asked."""

import itertools
import json
import math
import os
from collections.abc import Sequence

from msgspec import structs

from mlptools.check.options import check_options
from mlptools.errors import CheckError, os_reason
from mlptools.records.reader import StrPath, refuse_archive
from mlptools.spec.benchmarks import official_name
from mlptools.spec.rounds import Round
from mlptools.submission.checks.waivers import read_waivers
from mlptools.submission.load.discover import Layout, ResultFolder, discover, other_logs
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.organisation_cache import OrganisationCache
from mlptools.submission.load.results import LoggedRun, OnProgress, Result, read_layout, read_results
from mlptools.submission.score.result import SCALING_FILE, Score, read_scaling, score_result


def score_results(
    path: StrPath,
    ruleset: str | None = None,
    *,
    usage: str | None = None,
    rcps: StrPath | None = None,
    rcp_bert_train_samples: bool = False,
    jobs: int | None = 1,
) -> list[Score]:
    """Return a score for each result under `path`, with the fields of `mlptools score --format json`.

    Nothing is written. Raises CheckError if there are no logs.
    """
    logs = check_options(ruleset, usage, rcps=rcps)
    options = SubmissionOptions(logs=logs, rcp_bert_train_samples=rcp_bert_train_samples, jobs=jobs)
    return [score_of(result, options) for result in results_in([os.fspath(path)], options, lambda _: None)]


def results_in(paths: Sequence[str], options: SubmissionOptions, on_progress: OnProgress) -> list[Result]:
    """Return the results that these folders and logs make, whatever the logs' names."""
    cache = OrganisationCache()
    return [
        result
        for layout in layouts_of(paths, options, takes_any_names=True)
        for result in by_benchmark(read_layout(layout, options, on_progress, cache))
        if result.runs or official_name(result.folder.name) in result.ruleset.benchmarks
    ]


def score_of(result: Result, options: SubmissionOptions) -> Score:
    return score_result(result, read_waivers(result.folder, options).rcp)


def layouts_of(
    paths: Sequence[str], options: SubmissionOptions, takes_any_names: bool = False, with_loose: bool = False
) -> list[Layout]:
    """Return what each path holds. Logs that are named one by one make a result with those from the same folder."""
    layouts, files_by_folder = [], dict[str, list[str]]()
    for path in dict.fromkeys(paths):
        if os.path.isdir(path):
            layout = discover(path, options.logs.usage, with_loose)
            folders = layout.all_results + layout.loose
            for folder in folders:
                if takes_any_names and not folder.logs:
                    folder.logs, folder.is_named_officially = other_logs(folder.path), False
            layout.loose = _runs_together(layout.loose)
            if not any(folder.logs for folder in folders):
                raise CheckError(f"{path}: {layout.findings[0].message if layout.findings else 'it holds no logs'}")
            layouts.append(layout)
        elif os.path.exists(path):
            refuse_archive(path)
            files_by_folder.setdefault(os.path.dirname(path) or os.curdir, []).append(path)
        else:
            raise CheckError(f"{path}: No such file or directory")
    loose = [ResultFolder(folder, logs, is_named_officially=False) for folder, logs in files_by_folder.items()]
    return [*layouts, Layout(loose=_runs_together(loose))] if loose else layouts


def _runs_together(folders: list[ResultFolder]) -> list[ResultFolder]:
    """Join folders of one log each, such as run_3/train.log, into one result."""
    if len(folders) < 2 or any(len(folder.logs) > 1 for folder in folders):
        return folders
    common = os.path.commonpath([os.path.abspath(folder.path) for folder in folders])
    path = common if os.path.isabs(folders[0].path) else os.path.relpath(common)
    return [ResultFolder(path, [folder.logs[0] for folder in folders], is_named_officially=False)]


def by_benchmark(results: list[Result]) -> list[Result]:
    """Split each folder of logs under any names into a result for each benchmark."""
    split = []
    for result in results:
        if result.folder.is_named_officially:
            split.append(result)
            continue
        named: list[str | None] = list(dict.fromkeys(filter(None, (run.result.benchmark for run in result.runs))))
        named = named or [None]
        # A run that died before it named its benchmark belongs to the folder's only one.
        unnamed = [run for run in result.runs if not run.result.benchmark and run.log.date_ms and len(named) == 1]
        for name in named:
            runs = [run for run in result.runs if run.result.benchmark == name or run in unnamed]
            folder = structs.replace(result.folder, logs=[run.result.path for run in runs])
            split.append(structs.replace(result, folder=folder, runs=runs))
    return split


def read_each_alone(folders: list[ResultFolder], options: SubmissionOptions, on_progress: OnProgress) -> list[Result]:
    """Check loose logs as `check` does, each under its own round, and make results of those that belong together."""
    singles = [([structs.replace(folder, logs=[log])], options.logs.usage) for folder in folders for log in folder.logs]
    alone = iter(read_results(singles, options, on_progress))
    results = []
    for folder in folders:
        by_kind: dict[tuple[Round, str | None], list[LoggedRun]] = {}
        for result in itertools.islice(alone, len(folder.logs)):
            by_kind.setdefault((result.ruleset, result.runs[0].result.benchmark), []).extend(result.runs)
        for (ruleset, _), runs in by_kind.items():
            results.append(Result(folder, ruleset, runs, options.logs.rcps).part(runs))
    return results


def write_scaling(score: Score, force: bool) -> str:
    """Make scaling.json, and the score, hold the factor that the logs give. Returns what was done."""
    path, factor = os.path.join(score.path, SCALING_FILE), score.factor_from_logs
    if why := score.why_no_factor:
        return f"no {SCALING_FILE} written: {why}"
    try:
        stored = read_scaling(score.path)
    except ValueError:
        stored = math.nan
    if math.isclose(1.0 if stored is None else stored, factor, rel_tol=1e-9):
        return f"no {SCALING_FILE} written: the factor is {factor:.7g} already"
    if stored is not None and not force:
        holds = "cannot be read" if math.isnan(stored) else f"says {stored:.7g}"
        raise CheckError(f"{path} {holds}, the logs give {factor:.7g}; it is kept. Add --force to replace it")
    try:
        # Through a new file, so that a link is replaced and not followed.
        with open(draft := f"{path}.{os.getpid()}.tmp", "x", encoding="utf-8") as file:
            json.dump({"scaling_factor": factor}, file)
        os.replace(draft, path)
    except OSError as error:
        raise CheckError(f"cannot write {path}: {os_reason(error)}") from None
    score.scale(factor, SCALING_FILE)
    return f"wrote {SCALING_FILE} with the factor {factor:.7g}"
