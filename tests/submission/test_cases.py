"""Made-up submissions, each one step from a clean one, with the official tools' verdicts and scores."""

import shutil
from pathlib import Path

import pytest

import mlptools
from compliance import official
from compliance.make_samples import START_MS, event, llama_run, write_result
from tests.helpers import changed, cli, cli_json, without
from tests.submission.one_epoch_runs import oc20_run, one_epoch_run

ORG = Path("SampleOrg")
HOUR_MS = 3_600_000
BERT_START_MS = 1_727_000_000_000  # in round 4.1


def submit(runs, place="llama31_8b", files=None, **system):
    """Write a whole submission, with code, a README and the framework's output, and return the result's folder."""
    outputs = [[line for step, record in enumerate(run) for line in (f"step {step}", record)] for run in runs]
    folder = write_result(ORG, outputs, place=place, **system)
    for name, contents in (files or {}).items():
        (folder / name).write_text(contents)
    return folder


def copy_of(folder):
    """Return a result's folder in a fresh copy of the submission, for an official tool to write to."""
    shutil.rmtree("copy", ignore_errors=True)
    shutil.copytree(ORG, "copy" / ORG)
    return "copy" / folder


def ten_runs(lengths=(15,) * 10, **settings):
    """Return runs of 50 to 59 minutes, with `lengths` evaluations."""
    return [
        llama_run(100 + index, 50 + index, length, START_MS + 2 * index * HOUR_MS, **settings)
        for index, length in enumerate(lengths)
    ]


def with_run(index, change):
    runs = ten_runs()
    runs[index] = change(runs[index])
    return runs


def with_other_rates(run):
    return changed(changed(run, "opt_base_learning_rate", value=0.001), "opt_end_learning_rate", value=0.0001)


TOO_FAST = ten_runs([8] * 10)

# By name: what to submit, the official verdict, and our exit status, score and phrases.
CASES = {
    "clean": ({}, "pass", 0, 54.5, []),
    "two-runs-only": ({"runs": ten_runs()[:2]}, "fail", 1, None, ["2 of 10 runs"]),
    "one-bad-run": (
        {"runs": with_run(0, lambda run: without(run, "run_stop"))},
        *("pass", 0, 55.5, ["result_0.txt failed", "dropped"]),
    ),
    "aborted-run": (
        {"runs": with_run(0, lambda run: changed(run, "run_stop", meta={"status": "aborted"}))},
        *("pass", 0, 54.5, ["scored as the fastest"]),
    ),
    "slightly-fast": ({"runs": ten_runs([14] * 5 + [15] * 5)}, "pass", 0, 54.70881, ["the RCP factor is 1.00383"]),
    "committee-factor": (
        {"files": {"scaling.json": '{"scaling_factor": 1.25}'}},
        *("pass", 0, 68.125, ["scaling.json says 1.25, the logs give 1"]),
    ),
    "too-fast": ({"runs": TOO_FAST}, "fail", 1, 54.5, ["mean of 98304", "margin of -43.4%", "minimum of 173650"]),
    "waived": (
        {"runs": TOO_FAST, "files": {"package_checker_params": "rcp-bypass"}},
        *("pass", 0, 54.5, ["RCP failure waived"]),
    ),
    "waiver-with-newline": (
        {"runs": TOO_FAST, "files": {"package_checker_params": "rcp-bypass\n"}},
        *("fail", 1, 54.5, ["ends in a newline"]),
    ),
    "one-seed": (
        {"runs": [changed(run, "seed", value=7) for run in ten_runs()]},
        *("fail", 1, 54.5, ["10 runs share seed 7"]),
    ),
    "copies": (
        {"runs": [llama_run()] * 10, "division": "Closed"},
        *("pass", 0, 60, ['"Closed"', "seed and RCP checks off", "copies of each other"]),
    ),
    "mixed-learning-rates": (
        {"runs": with_run(4, with_other_rates)},
        *("pass", 0, 54.5, ["opt_base_learning_rate is 0.001 in result_4.txt"]),
    ),
    "other-organisation": (
        {"runs": ten_runs(submission_org="OtherOrg")},
        *("pass", 0, 54.5, ["the logs and the system file disagree"]),
    ),
    "numeric-field": ({"accelerators_per_node": 8}, "crash", 1, 54.5, ["accelerators_per_node is 8", "as a string"]),
    "misspelt-folder": (
        {"place": "llama31-8b"},
        *("pass", 2, 54.5, ["no benchmark was checked", "nearest is llama31_8b"]),
    ),
}


@pytest.mark.parametrize(("changes", "verdict", "status", "minutes", "phrases"), CASES.values(), ids=CASES)
def test_a_submission_gets_the_official_verdict_and_score(changes, verdict, status, minutes, phrases):
    folder = submit(**{"runs": ten_runs()} | changes)
    before = {path: path.read_bytes() for path in ORG.rglob("*") if path.is_file()}
    done = cli("check", ORG, "--verbose")
    output = done.stdout + done.stderr
    assert done.returncode == status and all(phrase in output for phrase in phrases), output
    assert phrases or "warning" not in output
    assert [score.minutes for score in mlptools.score_results(ORG)] == [pytest.approx(minutes)]
    assert before == {path: path.read_bytes() for path in ORG.rglob("*") if path.is_file()}

    copy = copy_of(folder)
    assert official.package_verdict("copy" / ORG, "6.1.0") == verdict
    if status == 0:
        if (folder / "scaling.json").exists():  # the package checker has overwritten the copy's
            copy = copy_of(folder)
        assert official.score(copy, "llama31_8b", "6.1.0")["minutes"] == pytest.approx(minutes)


@pytest.mark.parametrize(
    ("scaling", "models", "verdict", "minutes"),
    [("weak", 8, "pass", 104), ("weak", 5, "pass", 98), ("weak", 4, "fail", None), ("strong", 8, "fail", None)],
)
def test_weak_scaling_takes_any_number_of_models_from_the_least_and_times_them_all(scaling, models, verdict, minutes):
    folder = submit(map(oc20_run, range(models)), f"{scaling}/oc20", number_of_nodes="32")
    copy = copy_of(folder)
    assert official.package_verdict("copy" / ORG, "3.0.0", "hpc") == verdict
    done = cli("check", ORG, "--verbose")
    assert done.returncode == (verdict == "fail") and "hpc 3.0.0" in done.stdout, done.stdout
    if scaling == "weak":
        (ours,), theirs = mlptools.score_results(ORG), official.score(copy, "oc20", "3.0.0", "hpc", weak=True)
        assert ours.minutes == theirs["minutes"] == minutes
        if minutes:
            assert ours.throughput.models == theirs["models"] == models
            assert ours.throughput.instance_scale == theirs["instance_scale"] == 32


@pytest.mark.parametrize(("ranks", "scale"), [(4, 4), (32, None)])
def test_a_models_devices_are_not_the_whole_jobs(ranks, scale):
    runs = [[*oc20_run(index), event("number_of_ranks", ranks)] for index in range(8)]
    folder = submit(runs, "weak/oc20", number_of_nodes="4")
    (ours,), theirs = mlptools.score_results(ORG), official.score(copy_of(folder), "oc20", "3.0.0", "hpc", weak=True)
    assert (ours.throughput.instance_scale, ours.throughput.logged_scale) == (scale, theirs["instance_scale"])
    assert "8 models of that size do not fit the system's 32" in ours.notes[-1]
    assert "32 devices each" not in cli("score", ORG).stdout


def bert_run(index):
    """Return a run that counts passes over the data in epoch_num, and its samples in train_samples."""
    settings = {"global_batch_size": 256, "gradient_accumulation_steps": 1, "opt_base_learning_rate": 0.00035}
    settings |= {"opt_learning_rate_training_steps": 13700, "opt_learning_rate_warmup_steps": 0}
    settings |= {"opt_lamb_epsilon": 1e-6, "opt_lamb_beta_1": 0.9, "opt_lamb_beta_2": 0.999}
    settings |= {"opt_lamb_weight_decay_rate": 0.01, "num_warmup_steps": 0, "start_warmup_step": 0}
    settings |= {"train_samples": 2_500_000 + 1000 * index, "eval_samples": 10_000}
    start_ms = BERT_START_MS + index * HOUR_MS
    return one_epoch_run("bert", index + 1, start_ms, 10 + index, settings, ("eval_accuracy", 0.721, 1))


@pytest.mark.parametrize(("by_train_samples", "verdict"), [(False, "fail"), (True, "pass")])
def test_berts_convergence_can_be_taken_from_train_samples(by_train_samples, verdict):
    folder = submit(map(bert_run, range(10)), "bert")
    flags = ["--rcp-bert-train-samples"] * by_train_samples
    assert cli("check", ORG, *flags).returncode == (verdict == "fail")
    assert mlptools.check_submission(ORG, rcp_bert_train_samples=by_train_samples).ok == (verdict == "pass")
    copy = copy_of(folder)
    assert official.package_verdict("copy" / ORG, "4.1.0", bert=by_train_samples) == verdict

    (ours,) = mlptools.score_results(ORG, rcp_bert_train_samples=by_train_samples)
    has_passed, factor = official.rcp(copy, "4.1.0", bert=by_train_samples)
    assert (ours.rcp.verdict == "pass", ours.rcp.factor) == (has_passed, pytest.approx(factor))
    if by_train_samples:
        assert ours.minutes == pytest.approx(14.5 * factor)
        assert cli_json("score", ORG, *flags)["results"][0]["minutes"] == pytest.approx(ours.minutes)
