"""Logs that another result holds too, in this round or in an earlier one."""

import json
import shutil
from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import llama_run, write, write_result
from mlptools.cli import main
from tests.submission.review_helpers import ORG, only, ten_runs


@pytest.fixture
def check(capsys):
    def findings(*arguments):
        assert main(["check", *map(str, arguments), "--format", "json"]) == 0
        document = json.loads(capsys.readouterr().out)
        return [finding for each in document["logs"] + document["folders"] for finding in each["findings"]]

    return findings


@pytest.mark.parametrize(
    ("system", "fields", "telling"),
    [
        ("sample", {"accelerator_model_name": "other"}, "accelerator_model_name"),
        ("sample", {"submitter": "Elsewhere"}, "submitter"),
        ("tower", {"system_name": "tower"}, "system_name"),
        ("sample", {"system_name": "metered", "hw_notes": "with a meter"}, None),
        ("sample_power", {"system_name": "Sample (AC power)"}, None),
    ],
)
def test_the_same_logs_under_two_machines(check, system, fields, telling):
    runs = ten_runs(submission_org="SampleOrg+Elsewhere")
    write_result(Path("round/A"), runs)
    second = write_result(Path("round/B"), runs, system, **fields)
    for paths in (["round"], ["round/A", "round/B"], ["round/A/results/sample/llama31_8b", second]):
        findings = check(*paths)
        assert [(each["rule"], each["path"]) for each in findings] == [("same-logs", str(second))] * bool(telling)
        assert all(f"A/results/sample/llama31_8b: which machine ran them? {telling}" in f["message"] for f in findings)


def test_one_log_under_two_machines_with_another_date():
    write_result(ORG, ten_runs())
    write_result(ORG, ten_runs([0, *range(101, 1000, 100)], range(50, 60)), "tower", system_name="tower")
    assert only("warning", "same-logs").startswith("1 of 10 logs is also in Org/results/sample/llama31_8b")


@pytest.mark.parametrize(
    ("fields", "severity", "words"),
    [
        ({}, "note", "with the same system file"),
        ({"cooling": "Made-Up"}, "note", 'Respelt: cooling was "made up", is "Made-Up"'),
        ({"cooling": "liquid", "sw_notes": ""}, "warning", 'Changed: cooling was "made up", is "liquid" and sw_notes'),
    ],
)
def test_resubmitted_logs(check, fields, severity, words):
    write_result(Path("old/Org"), ten_runs(), "former")
    write_result(ORG, ten_runs(), **fields)
    write_result(ORG, ten_runs(range(10, 20)), "new")
    (finding,) = check(ORG, "--previous", "old")
    assert (finding["rule"], finding["severity"]) == ("resubmitted", severity)
    assert "Org/results/former/llama31_8b" in finding["message"] and words in finding["message"]


def test_advice_on_resubmitted_logs_says_so(check):
    runs = ten_runs(submission_platform="PLACEHOLDER")
    write_result(Path("old/Org"), runs[:3])
    write_result(ORG, runs)
    *of_logs, of_result = check(ORG, "--previous", "old")
    assert [each["message"].endswith("(resubmitted)") for each in of_logs] == [True] * 3 + [False] * 7
    assert of_result["message"].startswith("3 of 10 logs are resubmitted")


def test_a_result_is_not_its_own_predecessor(check):
    write_result(ORG, ten_runs())
    assert check(ORG, "--previous", ".") == []
    shutil.copytree(ORG, "old/Org")
    assert [each["rule"] for each in check(ORG, "--previous", ".")] == ["resubmitted"]


@pytest.mark.parametrize(
    ("path", "previous", "words"),
    [(ORG, "absent", "not a folder"), (ORG, "Org/systems", "no result_*.txt"), ("run.log", ORG, "no PATH is a folder")],
)
def test_a_previous_round_that_cannot_be_compared_is_refused(capsys, path, previous, words):
    write_result(ORG, ten_runs())
    write(Path("run.log"), llama_run())
    assert main(["check", str(path), "--previous", str(previous)]) == 2
    assert words in capsys.readouterr().err


def test_published_logs_listed_twice_for_one_machine_are_fine(published):
    findings = list(mlptools.check_submission(published / "training_4.0").findings())
    assert "copied-runs" in {each.rule for each in findings}
    assert not {"same-logs", "one-curve"} & {each.rule for each in findings}
