"""A log's :::SYSJSON line is held against the system file and the other runs, for models and versions only."""

import json

import pytest

from compliance.make_samples import write_result
from mlptools.submission.load.logged_system import SystemWatcher
from tests.submission.review_helpers import ORG, found, only, ten_runs

LOGGED = {
    "number_of_nodes": "64",
    "host_processor_model_name": "INTEL(R) XEON(R) PLATINUM 8562Y+",
    "accelerator_model_name": "NVIDIA H100 80GB HBM3",
    "framework": "PyTorch NVIDIA Release 25.04",
    "operating_system": "Ubuntu 24.04.2 LTS",
    "other_software_stack": {"cuda_version": "12.9.0.036", "nvidia_kernel_driver": "570.124.06"},
}


def result(described=None, odd=None, logged=None):
    """Write ten runs with the line. `odd` changes that of run 3."""
    lines = [LOGGED | (logged or {}) | ((odd or {}) if index == 3 else {}) for index in range(10)]
    runs = [[f"+ echo ':::SYSJSON {json.dumps(line)}'", *run] for line, run in zip(lines, ten_runs(), strict=True)]
    write_result(ORG, runs, **(described or {}))


@pytest.mark.parametrize(
    "described",
    [
        {"host_processor_model_name": "Intel Xeon 8562Y, 32 cores at 2800 MHz"},
        {"host_processor_model_name": "Intel Emerald Rapids, 128-Core"},
        {"accelerator_model_name": "NVIDIA H100-SXM5-80GB"},
        {"accelerator_model_name": "NVIDIA Graphics Device"},
        {"framework": "HugeCTR 24.09; NeMo Release 25.04"},
        {"framework": "PyTorch 2.10.0 on Ubuntu 24.04"},
        {"host_processor_model_name": "Intel Xeon 8500 series"},
        {"accelerator_model_name": "GH200 (Grace with H100)"},
        {"operating_system": "Red Hat Enterprise Linux 9.4"},
        {"other_software_stack": [{"cuda_version": "12.9", "nvidia_kernel_driver": ""}]},
        {"other_software_stack": "CUDA 11.8"},
    ],
)
def test_other_spellings_counts_and_vague_answers_draw_nothing(described):
    result(described)
    assert found() == []


@pytest.mark.parametrize(
    ("described", "severity", "words"),
    [
        ({"host_processor_model_name": "Intel(R) Xeon(R) 6767P"}, "warning", '8562Y+" in the logs'),
        ({"host_processor_model_name": "AMD EPYC 7V13 64-Core Processor"}, "warning", "7V13"),
        ({"accelerator_model_name": "NVIDIA H200-SXM5-141GB"}, "warning", "accelerator_model_name is"),
        ({"framework": "DGL 25.03", "other_software_stack": {"cuda_version": "12.8"}}, "warning", "likewise cuda_v"),
        ({"other_software_stack": {"cuda_version": "12.91"}}, "note", 'cuda_version is "12.9.0.036"'),
    ],
)
def test_a_system_file_that_the_logs_contradict(described, severity, words):
    result(described)
    assert words in only(severity, "logged-system")


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"framework": "PyTorch NVIDIA Release 25.09"}, 'framework is "PyTorch NVIDIA Release 25.09" in result_3.txt,'),
        ({"other_software_stack": {"nvidia_kernel_driver": "575.51.03"}}, 'driver is "575.51.03" in result_3.txt,'),
        ({"accelerator_model_name": "NVIDIA H200"}, '"NVIDIA H200" in result_3.txt,'),
        ({"number_of_nodes": "1", "accelerator_model_name": "Dell H100", "framework": "UNKNOWN"}, None),
    ],
)
def test_one_run_on_another_system(odd, words):
    result(LOGGED | {"number_of_nodes": "1"}, odd)
    assert words in only("warning", "mixed-systems") if words else found() == []


def test_a_line_of_another_shape_is_no_fault():
    result(logged={"framework": ["a", 1], "other_software_stack": [[]], "accelerator_model_name": {"a": None}})
    assert found() == []


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_the_line_is_found_wherever_blocks_end(size):
    log, watcher = b':::SYSJSON {"cut\nx\n0: :::SYSJSON {"a": 1}\r\n:::SYSJSON {"a": 2}\n', SystemWatcher()
    for start in range(0, len(log), size):
        watcher.feed(log[start : start + size])
    assert watcher.answers == {"a": "1"}
