"""The shared cases: each is one step from a clean input."""

import pytest

import mlptools
from tests.helpers import SHARED, cli

LOGS = {
    "clean": ("pass", None, None),
    "noisy": ("pass", None, None),
    "long-record": ("pass", None, None),
    "wrong-value": ("fail", 119, "opt_adamw_beta_2 is 0.999, expected 0.95"),
    "misspelt-key": ("fail", 20, "opt_adamw_epsilon is missing; opt_adamw_eps on line 20"),
    "misspelt-benchmark": ("fail", 4, "nearest is llama31_8b"),
    "capital-division": ("fail", 5, "must be spelt closed"),
    "path-in-division": ("fail", 5, "unknown division"),
    "two-runs": ("fail", 113, "a second run begins on line 113"),
    "every-rank-logs": ("pass", 8, "every record appears twice"),
    "killed": ("fail", 70, "the log ends before run_stop"),
    "target-missed": ("fail", 110, "best eval_accuracy 3.31, target 3.3 or less"),
    "lost-tensor": ("fail", 10, "global_batch_size is missing: mllog dropped it on line 10"),
    "null-accuracy": ("fail", 50, "not a number"),
    "no-value-field": ("fail", 3, "no value field"),
    "not-an-object": ("fail", 113, "not a JSON object"),
    "text-after-record": ("fail", 12, "other output follows"),
    "two-records-one-line": ("fail", 12, "reads only the last"),
    "float32-value": ("fail", 18, "0.9 rounded to float32"),
    "division-too-late": ("fail", 34, "submission_division must be logged before init_stop"),
    "decay-before-warmup": ("fail", 15, "opt_learning_rate_warmup_steps must be logged before"),
    "empty": ("fail", None, "no MLLOG records"),
    "stop-before-start": ("pass", 112, "negative run time"),
    "stop-before-training": ("pass", 37, "the clock stops before the target is reached"),
    "late-clock": ("pass", 36, "run_start is 5 h after init_start, the limit is 30 min"),
    "aborted": ("pass", 112, "not converged"),
    "unknown-status": ("pass", 112, "neither success nor aborted"),
    "nan-accuracy": ("pass", 55, "eval_accuracy is NaN"),
    "off-schedule": ("pass", 45, "every 6144 samples, not 12288"),
    "cache-not-cleared": ("pass", 1, "cache_clear is false"),
    "no-seed": ("pass", None, "will refuse"),
    "placeholder": ("pass", 6, "placeholder"),
    "negative-batch": ("pass", 9, "global_batch_size is -8"),
}
SUBMISSIONS = {
    "clean": (0, 54.5, []),
    "two-runs-only": (1, None, ["2 of 10 runs"]),
    "one-bad-run": (0, 55.5, ["result_0.txt failed", "dropped"]),
    "aborted-run": (0, 54.5, ["scored as the fastest"]),
    "slightly-fast": (0, 54.70875, ["the RCP factor is 1.00383"]),
    "committee-factor": (0, 68.125, ["scaling.json says 1.25, the logs give 1"]),
    "too-fast": (1, 54.5, ["mean of 98304", "margin of -43.4%", "minimum of 173650"]),
    "waived": (0, 54.5, ["RCP failure waived"]),
    "waiver-with-newline": (1, 54.5, ["ends in a newline"]),
    "one-seed": (1, 54.5, ["10 runs share seed 7"]),
    "copies": (0, 60, ['"Closed"', "seed and RCP checks off", "copies of each other"]),
    "mixed-learning-rates": (0, 54.5, ["opt_base_learning_rate is 0.001 in result_4.txt"]),
    "other-organisation": (0, 54.5, ["the logs and the system file disagree"]),
    "numeric-field": (1, 54.5, ["accelerators_per_node is 8", "as a string"]),
    "misspelt-folder": (2, 54.5, ["no benchmark was checked", "nearest is llama31_8b"]),
}

pytestmark = pytest.mark.skipif(not (SHARED / "cases").is_dir(), reason="needs the shared reference data")


def test_every_case_is_here():
    rows = [line.split("\t")[0] for line in (SHARED / "cases/cases.tsv").read_text().splitlines()[1:]]
    ours = [f"logs/{name}.log" for name in LOGS] + [f"submissions/{name}/ExampleOrg" for name in SUBMISSIONS]
    assert sorted(rows) == sorted(ours)


@pytest.mark.parametrize("name", LOGS)
def test_log(name):
    verdict, line, words = LOGS[name]
    result = mlptools.check_log(SHARED / f"cases/logs/{name}.log")
    assert result.verdict == verdict
    assert [(finding.line, words in finding.message) for finding in result.findings] == [(line, True)] * bool(words)


@pytest.mark.parametrize("name", SUBMISSIONS)
def test_submission(name, case_submissions):
    status, minutes, phrases = SUBMISSIONS[name]
    done = cli("check", case_submissions / name / "ExampleOrg")
    assert done.returncode == status and all(phrase in done.stdout + done.stderr for phrase in phrases)
    assert phrases or "warning" not in done.stdout
    assert mlptools.score_results(case_submissions / name)[0].minutes == pytest.approx(minutes)
