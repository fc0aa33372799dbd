"""Advice on whether a result's runs are independent repeats of one configuration."""

from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.runlog.same_value import are_different, is_same, usual
from mlptools.submission.advice import ScoredResult, about, run_names
from mlptools.submission.load.results import LoggedRun
from mlptools.text import clip, listing, show


@advice(
    "mixed-settings",
    "warning",
    why="The runs of a result share their hyperparameters.",
    fix="Repeat the odd run with the others' settings.",
    section="§12.1",
)
@about(ScoredResult)
def mixed_settings(subject: ScoredResult) -> Iterator[Remark]:
    result = subject.result
    runs = [run for run in result.runs if run.result.benchmark == result.benchmark]
    for key in sorted({key for run in runs for key in run.hyperparameter_keys}):
        having = [(run, run.log.settings[key]) for run in runs if key in run.hyperparameter_keys]
        if are_different(value for _, value in having):
            commonest = usual([value for _, value in having])
            odd = [(run, value) for run, value in having if not is_same(value, commonest)]
            values = listing(list(dict.fromkeys(show(value) for _, value in odd)), "or")
            names = run_names([run for run, _ in odd])
            message = f"{clip(key)} is {values} in {names}, but {show(commonest)} in the other runs"
            yield Remark(message, key=clip(key))


@advice(
    "copied-runs",
    "warning",
    why="Runs must be independent. These agree on every accuracy and every time, to the millisecond.",
    fix="Replace the copies with real runs.",
    section="§12.1",
)
@about(ScoredResult)
def copied_runs(subject: ScoredResult) -> Iterator[Remark]:
    result = subject.result
    by_fingerprint: dict[bytes | None, list[LoggedRun]] = {}
    for run in result.runs:
        by_fingerprint.setdefault(run.fingerprint, []).append(run)
    groups = [runs for fingerprint, runs in by_fingerprint.items() if fingerprint and len(runs) > 1]
    for runs in groups[:5]:
        yield Remark(f"{run_names(runs)} are copies of each other")


@advice(
    "shared-seed",
    "warning",
    why="The official check finds a shared seed only when it is logged from the same line, in a closed result.",
    fix="Draw a new seed for each run.",
    section="§5.1",
)
@about(ScoredResult)
def shared_seed(subject: ScoredResult) -> Iterator[Remark]:
    """Find runs with all their seeds in common: ranks that count up from nearby seeds overlap by chance."""
    result = subject.result
    by_seeds: dict[frozenset[int], list[LoggedRun]] = {}
    for run in result.runs:
        by_seeds.setdefault(frozenset(seed for _, seed in run.seeds), []).append(run)
    for seeds, runs in [(seeds, runs) for seeds, runs in by_seeds.items() if seeds and len(runs) > 1][:5]:
        how = ", logged from different lines" if len({run.seeds for run in runs}) > 1 else ""
        yield Remark(f"{run_names(runs)} share seed {show(min(seeds))}{how}", key="seed")


@advice(
    "one-curve",
    "warning",
    why="Runs with different seeds have the same accuracy at every evaluation, so the seed probably reaches neither "
    "the weights nor the order of the data. Curves too short or too coarse to tell are passed over.",
    fix="Seed the model and the data loader with the seed that is logged.",
    section="§5.1",
)
@about(ScoredResult)
def one_curve(subject: ScoredResult) -> Iterator[Remark]:
    """Find the most runs with one curve that are not just copies of one log or repeats of one seed."""
    by_curve: dict[bytes, dict[object, LoggedRun]] = {}
    for run in subject.result.runs:
        if run.curve:
            seeds = frozenset(seed for _, seed in run.seeds)
            by_curve.setdefault(run.curve, {}).setdefault(seeds or run.name, run)
    groups = (list(runs.values()) for runs in by_curve.values())
    if runs := max((runs for runs in groups if len({run.fingerprint for run in runs}) > 1), key=len, default=None):
        which = "" if len(runs) == len(subject.result.runs) else f" ({run_names(runs)})"
        what = "seeds" if all(run.seeds for run in runs) else "runs"
        yield Remark(f"{len(runs)} {what} gave one accuracy curve{which}: is the seed used?")
