"""What reviewers check by hand is asked once for each cause, and only where it is true."""

from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import START_MS, llama_run, text, write, write_result
from mlptools.submission.load.other_output import OutputWatcher
from tests.helpers import changed, without
from tests.submission.review_helpers import ORG, found, only, ten_runs


def test_a_whole_submission_raises_no_question():
    write_result(ORG, ten_runs())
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


@pytest.mark.parametrize(("nodes", "steps", "adds_up"), [(5, 256, True), (1, 256, False), (5, 200, False)])
def test_in_grpo_some_accelerators_only_generate(nodes, steps, adds_up):
    sizes = {"global_batch_size": 512, "micro_batch_size": 1, "gradient_accumulation_steps": steps}
    runs = ten_runs(submission_benchmark="qwen35_397b_grpo", tensor_parallelism=8, **sizes)[:3]
    write_result(ORG, runs, place="qwen35_397b_grpo", number_of_nodes=str(nodes))
    assert ("batch-arithmetic" not in {each.rule for each in mlptools.check_submission(ORG).findings()}) == adds_up


def test_parallelism_that_is_not_logged_may_be_any():
    write_result(ORG, [without(run, "tensor_parallelism") for run in ten_runs(micro_batch_size=8)])
    assert list(mlptools.check_submission(ORG, "5.1.0").findings()) == []


@pytest.mark.parametrize(("samples", "severity"), [(24576 + 32, "note"), (12288, "warning")])
def test_an_accuracy_at_another_count_than_its_evaluation(samples, severity):
    write(Path("run.log"), changed(llama_run(), "eval_start", 1, meta={"samples_count": samples}))
    (finding,) = mlptools.check_log("run.log").findings
    assert (finding.rule, finding.severity) == ("accuracy-count", severity)
    assert f"at 24576 samples, its eval_start at {samples}" in finding.message
