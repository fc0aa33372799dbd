"""Advice on what a result file holds besides its records."""

from collections.abc import Iterator

from mlptools.check.findings import Remark, advice
from mlptools.submission.advice import ScoredResult, about, which_runs


@advice(
    "no-framework-output",
    "warning",
    why="From round 6.1, a result file holds the framework's whole output as well as the MLLOG lines.",
    fix="Submit the job's own output, as mlptools launch saves it. Paths and variables may be redacted.",
    section='§11, "Result files"',
)
@about(ScoredResult)
def no_framework_output(subject: ScoredResult) -> Iterator[Remark]:
    """Find the finished runs whose files hold only records, in one remark for the result."""
    result = subject.result
    bare = [run for run in result.runs if run.log.is_finished and not run.has_other_output]
    if bare and result.ruleset.requires_whole_output and result.has_official_rules:
        yield Remark(f"there are only MLLOG lines in {which_runs(bare, result)}: where is the framework's output?")
