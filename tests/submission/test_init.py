"""`mlptools init` writes what the machine or a log says, and nothing else."""

import gzip
import json
import os
from pathlib import Path

import pytest

from mlptools.cli import main
from mlptools.host.inventory import inventory
from mlptools.records.reader import BLOCK_BYTES
from mlptools.spec.system_answers import unanswered
from mlptools.spec.upstream import system_fields
from mlptools.submission.load.logged_system import logged_system
from tests.helpers import python, succeeded

DESCRIBED = {
    "submitter": "UNKNOWN_MLPERF_SUBMITTER",
    "system_name": "Größe 8",
    "status": "onprem",
    "number_of_nodes": 2,
    "accelerators_per_node": 0,
    "cooling": " ",
    "hw_notes": None,
    "host_networking_topology": "N/A",
    "other_software_stack": {"cuda_version": "13.0", "nccl_version": "", "dali_version": "${DALI_VERSION}"},
}
LINE = f":::SYSJSON {json.dumps(DESCRIBED, ensure_ascii=False)}"


def init(*options, system="box"):
    return main(["init", "Acme", f"--system={system}", *options])


def written(system="box"):
    return json.loads(Path(f"Acme/systems/{system}.json").read_text())


def files(root, contents):
    for name, text in contents.items():
        (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return Path(root)


def test_the_layout_and_the_list_of_what_is_left(capsys):
    assert init("--benchmark", "llama31_8b", "--benchmark", "llama2_70b_lora") == 0
    system, output = written(), capsys.readouterr().out
    assert list(system) == [*system_fields().required, "system_type"]
    assert 'system_type: "datacenter" or "edge"' in output
    assert {field: value for field, value in system.items() if value} == inventory() | {
        "submitter": "Acme",
        "system_name": "box",
    }
    left = [
        line.split(":")[0].strip() for line in output.partition("left to fill in:")[2].split("\n") if line[:1] == " "
    ]
    assert left == unanswered(system) and {"division", "status", "number_of_nodes", "cooling"} <= set(left)
    for benchmark in ("llama31_8b", "llama2_70b_lora"):
        assert os.listdir(f"Acme/results/box/{benchmark}") == []
        assert os.listdir(f"Acme/benchmarks/{benchmark}/implementations/box") == []


def test_it_needs_no_torch():
    succeeded(
        python("""
            import sys
            sys.modules["torch"] = None
            from mlptools.cli import main
            sys.exit(main(["init", "Acme", "--system", "box"]))
        """)
    )
    assert "Python 3." in written()["other_software_stack"]


def test_hpc_results_lie_under_their_scaling():
    assert init("--benchmark", "deepcam") == init("--benchmark", "cosmoflow", "--scaling", "weak") == 0
    assert Path("Acme/results/box/strong/deepcam").is_dir() and Path("Acme/results/box/weak/cosmoflow").is_dir()


def test_a_second_time_overwrites_nothing(capsys):
    files("Acme", {"systems/box.json": (mine := '{"cooling": "water"}')})
    assert init("--benchmark", "llama31_8b") == 0
    output = capsys.readouterr().out
    assert Path("Acme/systems/box.json").read_text() == f"{mine}\n" and Path("Acme/results/box/llama31_8b").is_dir()
    assert "Kept" in output and "  sw_notes\n" in output and "cooling" not in output

    files("Acme", {"systems/box.json": "{oops"})
    assert init() == 2 and "is kept, but cannot be used: it is not valid JSON" in capsys.readouterr().err
    assert Path("Acme/systems/box.json").read_text() == "{oops\n"


@pytest.mark.parametrize(
    ("system", "options", "words"),
    [
        *[(name, [], "cannot name a system") for name in ("", "..", "a/b", "my box", "a\nb")],
        ("box", ["--benchmark", "llama31_8B"], "did you mean llama31_8b?"),
        ("box", ["--benchmark", "llama31_8b", "--ruleset", "5.0"], "not a benchmark of training 5.0.0"),
        ("box", ["--scaling", "weak"], "--scaling is for HPC"),
        ("box", ["--from-log", "absent.log"], "absent.log: No such file"),
        ("box", ["--from-log", "plain.log"], "it has no :::SYSJSON line"),
        ("box", ["--from-log", "cut.log"], "is not valid JSON"),
        ("box", ["--from-log", "wide.log"], "UTF-16"),
    ],
)
def test_bad_input_makes_nothing(system, options, words, capsys):
    files(".", {"plain.log": "hello", "cut.log": LINE[:40]})
    Path("wide.log").write_text(LINE, "utf-16")
    assert init(*options, system=system) == 2
    assert words in capsys.readouterr().err and not Path("Acme").exists()


@pytest.mark.parametrize(
    "log",
    [
        LINE.encode(),
        f"\ufeff{LINE}\r\n".encode(),
        f"+ echo '{LINE}'\n{LINE}\n".encode(),
        f'+ echo ":::SYSJSON $(describe)"\n 0: {LINE}\n'.encode(),
        gzip.compress(LINE.encode()),
        b"x" * (BLOCK_BYTES - 5) + LINE.encode() + b"\n",
    ],
    ids=["bare", "windows", "traced", "labelled", "gzipped", "across-blocks"],
)
def test_a_log_gives_its_answers_and_no_placeholder(log, capsys):
    Path("run.log").write_bytes(log)
    assert init("--from-log", "run.log") == 0
    assert {field: value for field, value in written().items() if value} == {
        "submitter": "Acme",
        "system_name": "Größe 8",
        "number_of_nodes": "2",
        "accelerators_per_node": "0",
        "host_networking_topology": "N/A",
        "other_software_stack": {"cuda_version": "13.0"},
    }
    assert '"onprem", is left out' in capsys.readouterr().err


def test_published_lines(published):
    log = next(published.glob("**/training_5.1/Verda/results/*/llama31_8b/result_0.txt"))
    assert init("--from-log", str(log)) == 0 and Path("Acme/results/box/llama31_8b").is_dir()
    assert written()["accelerator_model_name"] == "NVIDIA B200" and "submitter" not in logged_system(str(log))


def machine(flags="fpu", **more):
    contents = {
        "proc/cpuinfo": f"model name\t: Fast CPU \nflags\t\t: {flags}\n\n" * 12,
        "proc/meminfo": "MemTotal:       134217728 kB",
        "etc/os-release": 'NAME="Some"\nPRETTY_NAME="Some Linux 9"',
    }
    for cpu in range(12):  # two processors of three cores, each with two threads
        contents[f"sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"] = cpu % 6 // 3
        contents[f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu % 6},{cpu % 6 + 6}"
    found = inventory(files("root", contents | more))
    return {field: value for field, value in found.items() if field not in ("framework", "other_software_stack")}


@pytest.fixture
def own_path(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("flags", "counted"),
    [("fpu", {"host_processor_core_count": "3"}), ("fpu hypervisor", {"host_processor_vcpu_count": "6"})],
)
def test_a_machine_without_accelerators(flags, counted, own_path):
    assert machine(flags) == counted | {
        "host_processor_model_name": "Fast CPU",
        "host_processors_per_node": "2",
        "host_memory_capacity": "128.0 GiB",
        "operating_system": "Some Linux 9",
    }
    assert set(inventory(Path("nothing"))) <= {"framework", "other_software_stack"}


@pytest.mark.parametrize(
    ("listing", "sysfs", "expected"),
    [
        ("NVIDIA B200, 183359 MiB, 580.1\n" * 2, {}, ["2", "NVIDIA B200", "183359 MiB"]),
        ("A, [N/A], 580.1\nB, 10 MiB, 580.1\n", {}, ["2", "1x A, 1x B"]),
        (
            "",
            {"bus/pci/drivers/amdgpu/0/mem_info_vram_total": 2**36, "bus/pci/drivers/amdgpu/0/product_name": "MI210"},
            ["1", "MI210", "65536 MiB"],
        ),
        ("", {"class/accel/accel0/device/module_id": 0, "class/accel/accel0/device/device_type": "G"}, ["1", "G"]),
    ],
)
def test_accelerators(listing, sysfs, expected, own_path):
    files(".", {"nvidia-smi": f"#!/bin/sh\nprintf '{listing}'"})
    os.chmod("nvidia-smi", 0o755)
    found = machine(**{f"sys/{name}": value for name, value in sysfs.items()})
    assert [value for field, value in found.items() if field.startswith("accelerator")] == expected
