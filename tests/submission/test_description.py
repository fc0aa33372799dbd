"""Advice on what describes an organisation's results: its system files and its code."""

import shutil

import pytest

import mlptools
from compliance.make_samples import write, write_result
from tests.submission.review_helpers import ORG, found, only, ten_runs


@pytest.mark.parametrize(
    ("fields", "rule", "words"),
    [
        ({"cooling": " ", "framework": "", "sw_notes": ""}, "blank-fields", "fill in cooling and framework?"),
        ({"cooling": "TODO"}, "blank-fields", "fill in cooling?"),
        ({"accelerators_per_node": ""}, "blank-fields", "fill in accelerators_per_node?"),
        ({"accelerators_per_node": "eight"}, "system-count", 'accelerators_per_node is "eight"'),
        ({"number_of_nodes": "0"}, "system-count", 'number_of_nodes is "0"'),
    ],
)
def test_a_system_file_without_answers(fields, rule, words):
    write_result(ORG, ten_runs(), **fields)
    assert words in only("note" if rule == "blank-fields" else "warning", rule)


def test_blank_fields_are_one_note_for_an_organisation():
    write_result(ORG, ten_runs(), cooling="")
    alone = write_result(ORG, ten_runs(range(10, 20), range(20, 30))[::-1], "b", cooling="", framework="")
    (finding,) = [each for each in mlptools.check_submission(ORG).findings() if each.rule == "blank-fields"]
    assert (finding.severity, finding.path) == ("note", "Org/systems")
    assert finding.message == "can you fill in cooling and framework? There are blanks in b.json and sample.json"
    assert found(alone) == [("note", "blank-fields", "can you fill in cooling and framework?")]


@pytest.mark.parametrize(
    "fields",
    [
        {"accelerators_per_node": "0", "accelerator_model_name": "", "accelerator_interconnect": ""},
        {"host_processor_core_count": ""},
        {"number_of_nodes": 1.0},
    ],
)
def test_answers_that_a_system_does_not_owe(fields):
    write_result(ORG, ten_runs(), **fields)
    assert found() == []


@pytest.mark.parametrize(
    ("names", "what"),
    [(["README.md"], "README"), (["run_and_time.sh"], "code"), (["README.md", "run_and_time.sh"], "code and README")],
)
def test_missing_code_is_one_finding_for_an_organisation(names, what):
    write_result(ORG, ten_runs())
    write_result(ORG, ten_runs(range(10, 20)), system="other")
    for name in names:
        next(ORG.rglob(name)).unlink()
    assert only("warning", "missing-code") == f"can you add the {what} for llama31_8b under benchmarks/?"


@pytest.mark.parametrize(
    ("logged", "described", "severity"),
    [
        ("onprem", "Available on-premise", None),
        ("available", "Available cloud", None),
        ("research", "Research, Development, or Internal (RDI)", None),
        ("SUBMISSION_STATUS_PLACEHOLDER", "Preview", None),
        ("onprem", "Available cloud", "note"),
        ("onprem", "Preview", "warning"),
        ("preview", "Available on-premise", "warning"),
    ],
)
def test_a_logged_status_against_the_systems(logged, described, severity):
    write_result(ORG, ten_runs(submission_status=logged), status=described)
    about_status = [each for each in found() if each[1] == "disagreement"]
    assert [each[0] for each in about_status] == ([severity] if severity else [])
    assert all(f'"{logged}"' in message and f'"{described}"' in message for _, _, message in about_status)


def test_a_system_file_with_no_result():
    folder = write_result(ORG, ten_runs())
    shutil.copy(ORG / "systems/sample.json", ORG / "systems/old.json")
    (ORG / "results/old").mkdir()
    (ORG / "systems/notes.md").write_text("No system.")
    assert only("warning", "unused-system") == "there is no result for old.json"
    assert found(folder) == found(f"{folder}/") == [] and len(found(f"{ORG}/")) == 1


@pytest.mark.parametrize(
    "place",
    ["benchmark/llama31_8b", "benchmarks/llama3_8b", "code/Llama-3.1-8B", "benchmarks/implementations/llama31_8b_nemo"],
)
def test_code_in_a_misnamed_folder_is_named(place):
    write_result(ORG, ten_runs())
    (ORG / place).parent.mkdir(exist_ok=True)
    (ORG / "benchmarks/llama31_8b").rename(ORG / place)
    assert only("warning", "missing-code").endswith(f"can you move {place} to benchmarks/llama31_8b?")
    next(ORG.rglob("README.md")).unlink()
    assert found()[1][2] == "can you add the README for llama31_8b under benchmarks/?"


@pytest.mark.parametrize(
    "name", ["llama2_70b_lora", "llama2_70b", "llama3.1_405b", "llama31_70b", "llama", "common", "flux1/llama3_8b"]
)
def test_another_benchmarks_code_is_not_offered(name):
    write_result(ORG, ten_runs())
    (ORG / "benchmarks" / name).parent.mkdir(exist_ok=True)
    (ORG / "benchmarks/llama31_8b").rename(ORG / "benchmarks" / name)
    assert only("warning", "missing-code") == "can you add the code and README for llama31_8b under benchmarks/?"


def test_a_folder_of_logs_or_data_is_no_code():
    write_result(ORG, ten_runs())
    shutil.rmtree(ORG / "benchmarks/llama31_8b")
    write(ORG / "data/llama31_8b/vocab.json", ["{}"])
    assert only("warning", "missing-code") == "can you add the code and README for llama31_8b under benchmarks/?"


def test_code_behind_a_link_is_there():
    write_result(ORG, ten_runs())
    code = ORG / "benchmarks/llama31_8b/implementations/sample"
    code.symlink_to(code.rename(ORG / "benchmarks/common").resolve())
    assert found() == []
