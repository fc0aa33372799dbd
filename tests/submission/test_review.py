"""What reviewers check by hand is asked once for each cause, and only where it is true."""

import json
import shutil
from pathlib import Path

import pytest

import mlptools
from compliance import official
from compliance.make_samples import START_MS, event, llama_run, text, write, write_result
from mlptools.cli import main
from mlptools.submission.other_output import OutputWatcher
from tests.helpers import changed, without

ORG = Path("Org")
HOUR_MS = 3_600_000


def ten_runs(seeds=range(10), hours=range(10), **settings):
    return [
        llama_run(seed, 1 + index / 10, start_ms=START_MS + hour * HOUR_MS, **settings)
        for index, (seed, hour) in enumerate(zip(seeds, hours, strict=True))
    ]


def found(path=ORG):
    """Return the advice on a submission that passes."""
    summary = mlptools.check_submission(path)
    assert summary.ok
    return [(each.severity, each.rule, each.message) for each in summary.findings()]


def only(severity, rule):
    (finding,) = found()
    assert finding[:2] == (severity, rule)
    return finding[2]


@pytest.fixture
def check(capsys):
    def findings(*arguments):
        assert main(["check", *map(str, arguments), "--format", "json"]) == 0
        document = json.loads(capsys.readouterr().out)
        return [finding for each in document["logs"] + document["folders"] for finding in each["findings"]]

    return findings


def test_a_whole_submission_raises_no_question():
    write_result(ORG, ten_runs())
    assert found() == []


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


def test_a_result_file_needs_the_frameworks_output_from_round_6_1():
    runs = ten_runs()
    (write_result(ORG, runs) / "result_3.txt").write_text(text([*runs[3], ""]))
    assert "only MLLOG lines in result_3.txt" in only("warning", "no-framework-output")
    assert "training rules §11" in next(mlptools.check_submission(ORG).findings()).help
    assert list(mlptools.check_submission(ORG, "5.1.0").findings()) == []


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize(("last", "has_output"), [(b"", False), (b" \r\n", False), (b"step 1", True), (b"x\n\n", True)])
def test_other_output_is_seen_wherever_blocks_end(size, last, has_output):
    data, watcher = b"0: :::MLLOG {}\r\n\n:::MLLOG {}\n" + last, OutputWatcher()
    for start in range(0, len(data), size):
        watcher.feed(data[start : start + size])
    assert watcher.has_output == has_output


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        ({"hours": [*range(9), 8 + 72]}, "result_9.txt starts 3.0 days after"),
        ({"seeds": [1, 2, 3, 5, 6, 7, 8, 9, 11, 12]}, "from 1 to 12 without 4 and 10"),
        ({"seeds": [*range(0, 900, 100), 1000]}, "without 900"),
        ({"hours": range(0, 480, 48)}, None),
        ({"hours": [*range(9), 20]}, None),
        ({"seeds": [1, 2, 3, 4, 5, 42, 123, 777, 1234, 31337]}, None),
        ({"seeds": [START_MS // 1000 + second for second in [*range(9), 12]]}, None),
    ],
)
def test_runs_that_do_not_look_consecutive(runs, words):
    write_result(ORG, ten_runs(**runs))
    assert words in only("note", "not-consecutive") if words else found() == []


def with_curve(run, values):
    values = iter(values)
    return [each | {"value": next(values)} if each["key"] == "eval_accuracy" else each for each in run]


def test_one_curve_from_ten_seeds():
    curve = [each["value"] for each in llama_run() if each["key"] == "eval_accuracy"]
    write_result(ORG, [with_curve(run, curve) for run in ten_runs()])
    assert only("warning", "one-curve") == "10 seeds gave one accuracy curve: is the seed used?"


def test_coarse_accuracies_may_tie():
    write_result(ORG, [with_curve(run, [5.0] * 7 + [4.1] * 7 + [3.2]) for run in ten_runs()])
    assert found() == []


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"micro_batch_size": 64, "gradient_accumulation_steps": 8}, "8 accelerators x 64 x 8 is not 32"),
        ({"tensor_parallelism": 2}, "8 accelerators / 2 for each replica x 4 x 1 is not 32"),
        ({"micro_batch_size": 8}, "8 accelerators x 8 x 1 is not 32"),
        ({"tensor_parallelism": 2, "context_parallelism": 2, "gradient_accumulation_steps": 4}, None),
        ({"expert_parallelism": 8}, None),
        ({"expert_parallelism": 2, "micro_batch_size": 8}, None),
    ],
)
def test_batch_arithmetic(settings, words):
    write_result(ORG, ten_runs(**settings))
    assert words in only("note", "batch-arithmetic") if words else found() == []


@pytest.mark.parametrize(
    ("fields", "settings", "adds_up"),
    [
        ({"accelerator_model_name": "TPU7x"}, {"micro_batch_size": 2}, True),
        ({"system_name": "tpu"}, {"micro_batch_size": 2, "tensor_parallelism": 2}, True),
        ({"accelerator_model_name": "AMD Instinct MI250X"}, {"micro_batch_size": 2}, True),
        ({"accelerator_model_name": "TPU7x"}, {"micro_batch_size": 1}, False),
        ({"system_name": "high-output"}, {"micro_batch_size": 2}, False),
    ],
)
def test_a_chip_may_be_two_devices(fields, settings, adds_up):
    write_result(ORG, ten_runs(**settings), **fields)
    assert [rule for _, rule, _ in found()] == ([] if adds_up else ["batch-arithmetic"])


def test_parallelism_that_is_not_logged_may_be_any():
    write_result(ORG, [without(run, "tensor_parallelism") for run in ten_runs(micro_batch_size=8)])
    assert list(mlptools.check_submission(ORG, "5.1.0").findings()) == []


@pytest.mark.parametrize(("samples", "severity"), [(24576 + 32, "note"), (12288, "warning")])
def test_an_accuracy_at_another_count_than_its_evaluation(samples, severity):
    write(Path("run.log"), changed(llama_run(), "eval_start", 1, meta={"samples_count": samples}))
    (finding,) = mlptools.check_log("run.log").findings
    assert (finding.rule, finding.severity) == ("accuracy-count", severity)
    assert f"at 24576 samples, its eval_start at {samples}" in finding.message


def with_power(folder, nodes=1, switch_key="interconnect_power_est"):
    readings = [event("power_reading", 1000, START_MS + second * 1000) for second in range(1, 120)]
    records = [event("power_measurement_start"), *readings, event("power_measurement_stop", None, START_MS + 120_000)]
    for index in range(10):
        write(folder / f"power/result_{index}/sw_0.txt", [event(switch_key, 100)])
        for node in range(nodes):
            write(folder / f"power/result_{index}/node_{node}.txt", records)
    return folder / "power"


@pytest.mark.parametrize(
    ("key", "rule", "words"),
    [
        ("interconnect_power", "power-key", "did you mean interconnect_power_est? (likewise 9 more files)"),
        ("watts", "power-readings", "interconnect_power_est is missing"),
    ],
)
def test_a_switch_without_its_key(key, rule, words):
    with_power(write_result(ORG, ten_runs()), switch_key=key)
    assert words in only("warning", rule)


@pytest.mark.parametrize("key", ["power_reading", "power_measurement_start", "power_measurement_stop"])
def test_a_misspelt_key_of_a_node_is_the_only_finding(key):
    path = with_power(write_result(ORG, ten_runs())) / "result_3/node_0.txt"
    path.write_text(path.read_text().replace(key, f"{key}s"))
    assert only("warning", "power-key") == f"{key}s is not counted in the energy: did you mean {key}?"


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("Instantaneous power reading: 900 Watts\n", "holds no MLLOG record"),
        ("", "holds no MLLOG record"),
        (text([event("power_reading", 900)]), "power_measurement_start is missing"),
        (text([event("power_measurement_start"), event("power_measurement_stop")]), "stops when it starts"),
        (text([event("power_measurement_start"), event("power_reading", "900 W", START_MS + 1)]), "not a number"),
    ],
)
def test_power_files_that_stop_the_official_summarizer(contents, words):
    power = with_power(write_result(ORG, ten_runs()))
    (power / "result_3/node_0.txt").write_text(contents)
    message = only("warning", "power-readings")
    assert words in message and "the official summarizer stops" in message
    assert official.score(power.parent, "llama31_8b", "6.1.0") == official.CRASH


def test_a_run_without_readings_is_tolerated_by_the_checker_but_not_by_the_summarizer():
    power = with_power(write_result(ORG, ten_runs()))
    shutil.rmtree(power / "result_9")
    (finding,) = mlptools.check_submission(ORG).findings()
    assert finding.severity == "warning" and "summarizer stops" in finding.help
    assert official.score(power.parent, "llama31_8b", "6.1.0") == official.CRASH


def two_nodes():
    return write_result(ORG, ten_runs(micro_batch_size=2), number_of_nodes="2")


def test_power_of_one_node_of_two():
    with_power(two_nodes())
    assert "1 of 2 nodes is measured" in only("warning", "unmeasured-nodes")


@pytest.mark.parametrize(("run", "is_counted"), [(4, True), (9, False)])
def test_a_run_that_the_check_drops_may_be_in_the_energy(run, is_counted):
    power = with_power(two_nodes(), nodes=2)
    whole = mlptools.score_results(ORG)[0].energy_joules
    (power / f"result_{run}/node_1.txt").unlink()
    assert (mlptools.score_results(ORG)[0].energy_joules < whole) == is_counted
    assert [rule for _, rule, _ in found()] == ["power-files"] + ["failed-run-in-energy"] * is_counted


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
