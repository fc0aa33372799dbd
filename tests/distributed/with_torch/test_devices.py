"""The logger, the seeds and the groups on every device: the CPU, each simulated one, and real GPUs if there are any."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch

import mlptools
from compliance import official
from tests.helpers import (
    MLPTOOLS,
    TESTS,
    TORCHRUN,
    changed_package,
    free_port,
    matrix,
    python,
    python_path,
    recipe,
    records,
    run,
    succeeded,
)
from tests.simulated import KINDS, machine
from tests.warm import warm

PROGRAMS = TESTS / "distributed/programs"
EVERYWHERE, SIMULATED = PROGRAMS / "on_every_device.py", PROGRAMS / "on_simulated_devices.py"
REAL = pytest.param("real cuda", marks=pytest.mark.cuda)


def place(name):
    """Return a device's type, the number of ranks to put on it, their variables, and the number of nodes."""
    if name == "real cuda":
        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")
        return "cuda", min(torch.cuda.device_count(), 3), {}, 1
    return name, 4, {} if name == "cpu" else machine(name), 2


def on_ranks(program, function, kind, ranks, variables, nodes=1):
    return run(sys.executable, program, function, kind, ranks, nodes, env={"GLOO_SOCKET_IFNAME": "lo"} | variables)


@pytest.mark.parametrize("device", ["cuda", *map(matrix, ["cpu", *KINDS[1:]]), REAL])
def test_every_promise_holds(device):
    promises = re.findall(r"(?m)^def (\w+)\(rank\)", EVERYWHERE.read_text())
    succeeded(on_ranks(EVERYWHERE, ",".join(promises), *place(device)))


@pytest.mark.parametrize("device", ["cuda", *map(matrix, ["cpu", *KINDS[1:]]), REAL])
def test_a_whole_run_passes_the_official_checker(device):
    os.environ.update(python_path(TESTS / "programs"))
    kind, ranks, variables, _ = place(device)
    launch = [*TORCHRUN[:-1], f"--nproc-per-node={min(ranks, 2)}"]
    done = succeeded(run(*launch, PROGRAMS / "train_on_device.py", kind, env=variables))
    assert official.log_verdict("mlperf_compliance.log", "6.1.0") == "pass" and "mlptools: " not in done.stderr
    losses = [record.value for record in records() if record.key == "eval_accuracy"]
    assert losses[0] > 3.3 >= losses[-1] and mlptools.check_log("mlperf_compliance.log", "6.1.0").findings == []


@pytest.mark.parametrize(
    ("module", "edits", "promise", "kind"),
    [
        pytest.param(
            "torch_group",
            [
                ("        device.synchronize()", "        pass"),
                ("(device, backends))\n", "(device, backends))\n        device.synchronize()\n"),
            ],
            "a_record_is_timed_after_every_ranks_device",
            "cuda",
            id="synchronised after the barrier",
        ),
        matrix(
            "solo",
            [("(device or self.accelerator()).synchronize()", "pass")],
            "a_record_is_timed_after_the_device_without_a_group",
            "cuda",
            id="not synchronised without a group",
        ),
        matrix(
            "vendors",
            [("    seed_bits = 31", "    is_in_use = lambda self: False\n    seed_bits = 31")],
            "a_record_is_timed_after_the_device_without_a_group",
            "hpu",
            id="Gaudi never found initialised",
        ),
    ],
)
def test_the_tests_fail_when_the_code_is_wrong(module, edits, promise, kind):
    os.environ.update(python_path(changed_package(f"distributed/{module}.py", *edits)))
    done = on_ranks(EVERYWHERE, promise, kind, 2, machine(kind))
    assert done.returncode == 1 and ".time_ms\n" in done.stderr and "AssertionError" in done.stderr


LOCAL_RANK = 'int(__import__("os").environ["LOCAL_RANK"])'


@pytest.mark.parametrize(
    ("module", "old", "new", "promise"),
    [
        pytest.param(
            "logger/events",
            "or group.rank == 0",
            f"or {LOCAL_RANK} == 0",
            "only_rank_0_logs",
            id="each node's first rank logs",
        ),
        pytest.param(
            "run/timeline",
            "current_group().rank == 0:\n            emit(event",
            f"{LOCAL_RANK} == 0:\n            emit(event",
            "only_rank_0_logs",
            id="each node's first rank marks the run",
        ),
        pytest.param(
            "distributed/seeds",
            "current_group().rank if per_rank",
            f"{LOCAL_RANK} if per_rank",
            "a_seed_decides_the_devices_draws",
            id="streams follow the local rank",
        ),
        pytest.param(
            "parallelism",
            "rank = current_group().rank",
            f"rank = {LOCAL_RANK}",
            "a_run_shares_the_devices_set_up_and_not_its_training",
            id="replicas follow the local rank",
        ),
        pytest.param(
            "logger/emit",
            "    mllogger = shared_logger\n",
            "    mllogger, happened_ms = shared_logger, now_ms()\n",
            "a_record_is_timed_after_its_value_is_read",
            id="timed before the value is read",
        ),
    ],
)
def test_two_nodes_show_a_planted_fault(module, old, new, promise):
    os.environ.update(python_path(changed_package(f"{module}.py", (old, new))))
    done = warm(EVERYWHERE, promise, "cpu", 4, 2, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert done.returncode == 1 and f"in {promise}\n" in done.stderr and "AssertionError" in done.stderr


@pytest.mark.matrix
def test_a_lazy_device_keeps_the_promise_once_it_is_added_as_contributing_says():
    os.environ["SIMULATED_LAZY"], promise = "1", "a_record_is_timed_after_every_ranks_device"
    assert "AssertionError" in on_ranks(EVERYWHERE, promise, "npu", 2, machine("npu")).stderr
    shutil.rmtree(promise)
    edits = [("VENDORS:", f"{recipe('Add a device')}VENDORS:"), ('"xla": Xla', '"xla": Xla, "npu": LazyNpu')]
    os.environ.update(python_path(changed_package("distributed/vendors.py", *edits)))
    succeeded(on_ranks(EVERYWHERE, promise, "npu", 2, machine("npu")))


STUCK = "a_timed_barrier_does_not_wait_for_a_device_that_is_stuck"


@pytest.mark.parametrize(
    ("kind", "ranks", "devices", "promises"),
    [
        ("cuda", 4, 4, ["each_rank_keeps_the_gpu_that_it_chose", "a_gpu_that_is_bound_or_named_is_the_one_used"]),
        matrix("xpu", 4, 4, ["each_rank_keeps_the_gpu_that_it_chose"]),
        ("cuda", 2, 1, ["one_gpu_in_view_serves_unless_it_is_shared"]),
        (
            "cuda",
            2,
            4,
            [STUCK, "sub_groups_are_splits_only_if_eager", "dtensors_first_draw_leaves_each_replica_its_noise"],
        ),
        matrix("xpu", 2, 4, [STUCK]),
        matrix("npu", 2, 4, [STUCK]),
        (
            "hpu",
            2,
            4,
            [STUCK, "gaudis_own_default_port_is_passed_over", "gaudi_answers_for_cuda_in_migration_mode"],
        ),
        ("xla", 2, 4, [STUCK, "xla_gives_each_rank_its_chip"]),
        ("cuda", 1, 4, ["nothing_is_opened_for_a_barrier_alone"]),
        *(matrix(kind, 1, 4, ["nothing_is_opened_for_a_barrier_alone"]) for kind in KINDS[1:]),
    ],
)
def test_on_simulated_devices(kind, ranks, devices, promises):
    succeeded(on_ranks(SIMULATED, ",".join(promises), kind, ranks, machine(kind, devices) | {"TEST_PORT": free_port()}))


def test_gaudi_takes_the_exported_port_and_says_that_it_ignores_the_timeout():
    done = succeeded(on_ranks(SIMULATED, "gaudi_takes_its_card_and_the_exported_port", "hpu", 2, machine("hpu")))
    assert done.stderr.count("hccl ignores the timeout") == 1


@pytest.mark.parametrize(("ranks", "devices"), [(2, 1), matrix(3, 2)])
def test_more_ranks_than_gpus_is_a_clear_error(ranks, devices):
    done = on_ranks(SIMULATED, "a_shared_gpu_is_refused", "cuda", ranks, machine("cuda", devices))
    assert f"DistError: local rank {devices} has no GPU: torch sees {devices}" in done.stderr


@pytest.mark.parametrize(
    ("kind", "backend", "name"),
    [matrix("cuda", "nccl", "Simulated GPU"), ("hpu", "hccl", "Gaudi"), matrix("npu", "hccl", "npu")],
)
def test_env_names_the_devices_and_takes_no_gaudi_card(kind, backend, name):
    source = "import torch; from mlptools.cli import main; main(['env', '--format', 'json']); assert not hasattr(torch, 'hpu') or torch.hpu.card is None"
    facts = json.loads(succeeded(python(source, env=machine(kind, 2))).stdout)
    assert facts["devices"] == {"type": kind, "backend": backend, "names": [name] * 2}


@pytest.mark.parametrize("error", ["ImportError", matrix("AssertionError"), matrix("OSError"), None])
def test_a_broken_bridge_is_named_and_another_package_of_habanas_is_none(error):
    Path("habana_frameworks").mkdir()
    if error:
        Path("habana_frameworks/torch.py").write_text(f"raise {error}('wrong version')")
    done = run(*MLPTOOLS, "env", env={"CUDA_VISIBLE_DEVICES": ""})
    assert "Traceback" not in done.stderr
    assert f"cannot be imported, so there is no hpu: {error}(" in done.stderr if error else "type cpu" in done.stdout


@pytest.mark.parametrize(
    ("device", "words"),
    [
        ("hpu", "Habana's PyTorch bridge cannot be"),
        ("tpu", "unknown device 'tpu'"),
        ("cuda:x", "unknown device 'cuda:x'"),
        ("rand", "unknown device 'rand'"),
        ("backends", "unknown device"),
        ("distributed", "unknown device"),
    ],
)
def test_a_device_that_is_not_there_is_a_clear_error(device, words):
    with pytest.raises(mlptools.DistError, match=words):
        mlptools.barrier(device)


def test_an_index_beyond_the_gpus_is_a_clear_error():
    done = python("import mlptools; mlptools.setup_dist(device='cuda:2')", env=machine("cuda", 2))
    assert "DistError: there is no cuda:2: torch sees 2 GPUs" in done.stderr


def test_a_machine_without_a_gpu_gets_the_cpu():
    source = "import mlptools; print(mlptools.setup_dist())"
    assert succeeded(python(source, env={"CUDA_VISIBLE_DEVICES": ""})).stdout == "cpu\n"


@pytest.mark.parametrize("device", ["cuda", REAL])
def test_the_simulation_answers_as_torch_does_on_a_gpu(device):
    succeeded(python(PROGRAMS / "first_use_of_a_gpu.py", env=place(device)[2]))


def add_one(tensor):
    tensor += 1
    mlptools.barrier("cuda")
    return tensor.item()


@pytest.mark.cuda
def test_each_rank_gets_its_own_copy_of_a_gpu_tensor():
    tensor = torch.zeros(1, device=place("real cuda")[0])
    assert mlptools.multi_proc_run(2, add_one, (tensor,), config=mlptools.LaunchConfig(device="cpu")) == {0: 1, 1: 1}
    assert tensor.item() == 0
