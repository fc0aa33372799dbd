"""Host tuning. Plans are tested on sysfs trees; binding is tested for real."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mlptools
from mlptools.host import accelerators, binding, nccl, topology
from mlptools.host.plan import plan_bindings
from tests.helpers import TESTS, cli, cli_json, python, run, succeeded

SYSFS = Path("sys")


def put(path, contents):
    (SYSFS / path).parent.mkdir(parents=True, exist_ok=True)
    (SYSFS / path).write_text(f"{contents}\n")


def machine(cores_by_node, allowed=None, without_memory=(), distances=None):
    """`cores_by_node` holds each node's cores, each a tuple of logical CPUs."""
    for node, cores in enumerate(cores_by_node):
        put(f"devices/system/node/node{node}/cpulist", topology.format_cpu_list(cpu for core in cores for cpu in core))
        row = distances[node] if distances else [10 if other == node else 21 for other in range(len(cores_by_node))]
        put(f"devices/system/node/node{node}/distance", " ".join(map(str, row)))
        for core in cores:
            for cpu in core:
                put(f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", ",".join(map(str, core)))
    put(
        "devices/system/node/has_memory", topology.format_cpu_list(set(range(len(cores_by_node))) - set(without_memory))
    )
    return topology.read_nodes(SYSFS, set(range(1000)) if allowed is None else set(allowed), None)


def sockets(count, cores, **options):
    """Numbered as Intel's are: all first threads, then all second threads."""
    return machine(
        [[(cpu, cpu + count * cores) for cpu in range(node * cores, (node + 1) * cores)] for node in range(count)],
        **options,
    )


def plan(nodes, near):
    return [
        (topology.format_cpu_list(each.cpus), each.memory_node, each.threads) for each in plan_bindings(nodes, near)
    ]


def test_two_sockets_and_eight_gpus():
    nodes = sockets(2, 56)
    for gpu in range(8):
        put(f"bus/pci/devices/0000:{gpu:02x}:00.0/numa_node", 1 - gpu // 4)
    bindings = plan(nodes, [accelerators.pci_node(SYSFS, f"0000:{gpu:02x}:00.0") for gpu in range(8)])
    assert (bindings[0], bindings[7]) == (("56-69,168-181", 1, 14), ("42-55,154-167", 0, 14))


def test_grace_whose_gpu_memory_is_nodes_without_cpus():
    cores = [[(cpu,) for cpu in range(node * 72, (node + 1) * 72)] for node in range(2)]
    nodes = machine(
        [*cores, [], []], distances=[[10, 40, 80, 120], [40, 10, 120, 80], [80, 120, 10, 11], [120, 80, 11, 10]]
    )
    assert (
        plan(nodes, [None] * 4)
        == plan(nodes, [2, 0, 3, 1])
        == [("0-35", 0, 36), ("36-71", 0, 36), ("72-107", 1, 36), ("108-143", 1, 36)]
    )


def test_gaudi_whose_modules_are_not_numbered_as_its_devices():
    nodes = sockets(2, 40)
    for accel, module in enumerate((6, 2, 7, 3, 4, 0, 5, 1)):
        put(f"class/accel/accel{accel}/device/module_id", module)
        put(f"class/accel/accel{accel}/device/numa_node", module // 4)
    assert accelerators.gaudi_nodes(SYSFS, "") == [0] * 4 + [1] * 4
    assert plan(nodes, accelerators.gaudi_nodes(SYSFS, "6,1")) == [("40-79,120-159", 1, 40), ("0-39,80-119", 0, 40)]


def test_uneven_nodes_with_adjacent_siblings_and_one_without_memory():
    nodes = machine([[(cpu, cpu + 1) for cpu in range(0, 12, 2)], [(12, 13), (14, 15)]], without_memory=[1])
    assert plan(nodes, [None] * 4) == [("0-3", 0, 2), ("4-7", 0, 2), ("8-11", 0, 2), ("12-15", 0, 2)]


def test_a_mask_that_leaves_out_the_gpus_node():
    assert plan(sockets(2, 4, allowed=[4, 5, 12]), [0, 0]) == [("4,12", 1, 1), ("5", 1, 1)]


def test_more_ranks_than_cores():
    assert [cpus for cpus, _, _ in plan(sockets(1, 2), [None] * 5)] == ["0", "1", "2", "3", "0"]


def test_a_kernel_without_numa():
    assert plan(topology.read_nodes(SYSFS, {0, 1}, None), [None, None]) == [("0", None, 1), ("1", None, 1)]


@settings(derandomize=True, max_examples=200, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=5).filter(any),
    st.lists(st.none() | st.integers(0, 6), min_size=1, max_size=20),
)
def test_ranks_share_no_core_while_there_are_enough(sizes, near):
    nodes = [
        topology.Node(id, tuple((100 * id + core, 1000 + 100 * id + core) for core in range(size)), True, {})
        for id, size in enumerate(sizes)
    ]
    bindings = plan_bindings(nodes, near)
    cores = [core for each in bindings for core in {cpu % 1000 for cpu in each.cpus}]
    assert all(each.cpus and sizes[each.memory_node] for each in bindings) and len(bindings) == len(near)
    assert len(near) > sum(sizes) or len(cores) == len(set(cores))


def with_nvidia_gpus(nodes):
    """Put a stand-in for nvidia-smi on the path, with a GPU on each of these memory nodes."""
    for gpu, node in enumerate(nodes):
        put(f"bus/pci/devices/0000:{0xA0 + gpu:x}:00.0/numa_node", node)
    rows = "".join(f"echo 'GPU-{gpu}abc, 00000000:{0xA0 + gpu:X}:00.0'\n" for gpu in range(len(nodes)))
    put("nvidia-smi", f"#!/bin/sh\n{rows}")
    (SYSFS / "nvidia-smi").chmod(0o755)
    os.environ["PATH"] = str(SYSFS.absolute())
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)


@pytest.mark.parametrize(("visible", "nodes"), [("2,0", [5, 3]), ("GPU-1a", [4]), ("1,7,0", [4]), ("", [])])
def test_gpus_are_found_without_cuda(visible, nodes, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with_nvidia_gpus([3, 4, 5])
    assert accelerators.accelerator_nodes(SYSFS) == [3, 4, 5]
    os.environ["CUDA_VISIBLE_DEVICES"] = visible
    assert accelerators.accelerator_nodes(SYSFS) == nodes


def test_amd_gpus_are_found_in_sysfs(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    put("class/kfd/kfd/topology/nodes/0/properties", "simd_count 0\nlocation_id 0")
    for node, bus in ((2, 0xC1), (9, 0x05), (10, 0x26)):
        put(f"class/kfd/kfd/topology/nodes/{node}/properties", f"simd_count 1216\nlocation_id {bus << 8}\ndomain 0")
        put(f"bus/pci/devices/0000:{bus:02x}:00.0/numa_node", node)
    os.environ.update(PATH="", ROCR_VISIBLE_DEVICES="2,0,1", HIP_VISIBLE_DEVICES="0,1")
    assert accelerators.accelerator_nodes(SYSFS) == [10, 2]


@pytest.fixture
def bindings_of(monkeypatch):
    """Return the bindings of eight ranks that start with these masks, on two sockets of 56 cores."""
    machine([[(cpu,) for cpu in range(node * 56, (node + 1) * 56)] for node in range(2)])
    monkeypatch.setattr(binding, "SYSFS", SYSFS)
    monkeypatch.setitem(sys.modules, "torch", None)
    os.environ["PATH"] = ""

    def bindings_of(masks, launcher=range(112), variables="RANK={0} WORLD_SIZE=8 LOCAL_WORLD_SIZE=8"):
        bindings = []
        monkeypatch.setattr(binding, "_launchers_mask", lambda: frozenset(launcher))
        for rank, mask in enumerate(map(frozenset, masks)):
            os.environ.update(pair.split("=") for pair in f"{variables} LOCAL_RANK={rank}".format(rank).split())
            monkeypatch.setattr(binding, "_mask_before_binding", lambda mask=mask: mask)
            bindings.append(binding.chosen_binding())
        return bindings

    return bindings_of


def socket_of(number):
    return range(56 * number, 56 * (number + 1))


def are_even_shares(bindings, cores):
    cpus = sorted(cpu for each in bindings for cpu in each.cpus)
    return cpus == list(range(cores)) and {each.threads for each in bindings} == {cores // 8}


OWN_CORES = [range(14 * rank, 14 * (rank + 1)) for rank in range(8)]
BY_SOCKET = [socket_of(rank // 4) for rank in range(8)]
IN_TURN = [socket_of(rank % 2) for rank in range(8)]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="binding needs Linux")


@on_linux
@pytest.mark.parametrize("mask", [range(112), socket_of(0)])
def test_the_launchers_mask_is_divided_among_its_ranks(mask, bindings_of, messages):
    assert are_even_shares(bindings_of([mask] * 8, launcher=mask), len(mask)) and messages == []


@on_linux
@pytest.mark.parametrize("masks", [OWN_CORES, BY_SOCKET, [range(rank, 112, 8) for rank in range(8)]])
def test_a_narrowed_mask_is_the_ranks_own_with_its_share_of_the_threads(masks, bindings_of, messages):
    assert [(each.cpus, each.threads) for each in bindings_of(masks)] == [(tuple(mask), 14) for mask in masks]
    assert messages == []


@on_linux
def test_ranks_to_which_srun_gave_one_mask_divide_it(bindings_of):
    os.environ["SLURM_CPU_BIND_LIST"] = ",".join(hex(sum(1 << cpu for cpu in mask)) for mask in IN_TURN)
    bindings = bindings_of(IN_TURN, variables="RANK={0} WORLD_SIZE=8 LOCAL_WORLD_SIZE=8 SLURM_LOCALID={0}")
    assert are_even_shares(bindings, 112) and [each.cpus[0] // 56 for each in bindings] == [0, 1] * 4


@on_linux
def test_binding_where_the_local_size_is_unknown(bindings_of, messages):
    second_node = {"masks": [range(112)] * 8, "variables": "NODE_RANK=1 WORLD_SIZE=16"}
    assert bindings_of(**second_node)[3].cpus == tuple(range(112)) and "LOCAL_WORLD_SIZE" in messages[0]
    with_nvidia_gpus([0] * 4 + [1] * 4)
    assert are_even_shares(bindings_of(**second_node), 112)


@on_linux
@pytest.mark.skipif(not shutil.which("taskset"), reason="needs taskset")
@pytest.mark.parametrize("parent", ["torchrun", "a wrapper under torchrun", "another launcher"])
def test_only_a_parent_that_is_torchrun_gives_the_mask_to_divide(parent):
    cpus = sorted(os.sched_getaffinity(0))
    source = "import os; from mlptools.host import binding; print(sorted(binding._launchers_mask()), os.sched_getaffinity(0))"
    variables = {} if parent == "another launcher" else {"TORCHELASTIC_USE_AGENT_STORE": "True"}
    variables |= {"LOCAL_RANK": "1"} if "wrapper" in parent else {}
    shell = ["taskset", "-c", cpus[0], "sh", "-c", f"LOCAL_RANK=1 {sys.executable} -c '{source}'; true"]
    whole, own = succeeded(run(*shell, env=variables)).stdout.rsplit(maxsplit=1)
    assert own == str({cpus[0]})
    assert json.loads(whole) == cpus[:1] if parent == "torchrun" else {*json.loads(whole)} >= {*cpus}


BIND = TESTS / "host/programs/bind.py"


def bound(cpus, **variables):
    return json.loads(succeeded(python(BIND, json.dumps(cpus), env=variables)).stdout)


@on_linux
def test_binding_moves_every_thread_inside_the_mask():
    cpus = sorted(os.sched_getaffinity(0))
    slurm = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_TASKS_PER_NODE": "2"}
    shares = []
    for rank in "01":
        (mask,), threads, changes, policy = bound(cpus, SLURM_PROCID=rank, SLURM_LOCALID=rank, **slurm)
        assert set(mask) <= set(cpus) and 1 <= int(threads) <= len(mask) and changes["OMP_NUM_THREADS"] == threads
        assert policy is None or policy == f"prefer:{changes['memory_node']}"
        shares.append(set(mask))
    assert len(cpus) == 1 or shares[0].isdisjoint(shares[1])

    masks, threads, changes, _ = bound(cpus[-1:], RANK="3", WORLD_SIZE="4", OMP_NUM_THREADS="2,1")
    assert (masks, threads) == ([cpus[-1:]], "2,1") and "OMP_NUM_THREADS" not in changes
    assert bound(cpus[-1:])[:2] == [[cpus[-1:]], "1"]


def test_binding_off_linux_is_a_clear_error(monkeypatch):
    bind = mlptools.bind_cores_for_best_perf
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(mlptools.MlptoolsError, match="needs Linux"):
        bind()


@pytest.fixture(autouse=True)
def no_nccl_files_of_this_machine(monkeypatch, tmp_path):
    monkeypatch.setattr(nccl, "_SYSTEM_FILE", tmp_path / "etc-nccl.conf")
    monkeypatch.setenv("HOME", str(tmp_path))


def put_port(port, link_layer, gigabits, state="4: ACTIVE"):
    folder = f"class/infiniband/{port.replace(':', '/ports/')}"
    for name, contents in (("state", state), ("link_layer", link_layer), ("rate", f"{gigabits} Gb/sec (4X)")):
        put(f"{folder}/{name}", contents)


def test_nccl_gets_the_fastest_ports_of_one_link_type_by_their_exact_names(messages):
    for port in ("mlx5_10:1", "mlx5_3:2"):
        put_port(port, "InfiniBand", 400)
    put_port("mlx5_1:1", "Ethernet", 400)
    put_port("mlx4_0:1", "InfiniBand", 2.5)
    put_port("mlx5_2:1", "InfiniBand", 800, "1: DOWN")
    put_port("efa_0:1", "Unspecified", 800)
    assert mlptools.configure_nccl(sysfs=SYSFS) == {"NCCL_IB_HCA": "=mlx5_3:2,mlx5_10:1"}
    assert messages[0] == "set NCCL_IB_HCA==mlx5_3:2,mlx5_10:1"
    assert messages[1].startswith("left out mlx4_0:1 (InfiniBand at 2.5 Gb/s), mlx5_1:1 (Ethernet at 400 Gb/s):")
    assert [name for name in os.environ if name.startswith("NCCL")] == ["NCCL_IB_HCA"]
    del os.environ["NCCL_IB_HCA"]
    put_port("mlx5_1:1", "Ethernet", 800)
    assert mlptools.configure_nccl(sysfs=SYSFS) == {"NCCL_IB_HCA": "=mlx5_1:1"}


@pytest.mark.parametrize("file", ["etc-nccl.conf", ".nccl.conf", "site.conf"])
def test_nccl_settings_yield_to_its_files(file, messages):
    put_port("mlx5_0:1", "InfiniBand", 400)
    Path(file).write_bytes(b"# r\xe9seau\n#NCCL_IB_GID_INDEX=1\nNCCL_IB_HCA=mlx5_4\r\nNCCL_IB_TC=41")
    if file == "site.conf":  # which NCCL reads in place of the user's
        os.environ["NCCL_CONF_FILE"] = file
        Path(".nccl.conf").write_text("NCCL_IB_GID_INDEX=1")
    assert mlptools.configure_nccl(gid_index=3, traffic_class=0, sysfs=SYSFS) == {"NCCL_IB_GID_INDEX": "3"}
    assert messages[0].startswith("NCCL_IB_HCA is left to") and messages[0].endswith(file)


def test_nccl_options_yield_to_the_user_and_the_preset_to_both():
    os.environ["NCCL_IB_TC"] = "41"
    changes = mlptools.configure_nccl(preset="yolox", gid_index=0, traffic_class=1, sysfs=SYSFS)
    assert changes == {"NCCL_LAUNCH_MODE": "PARALLEL", "NCCL_IB_GID_INDEX": "0"} and os.environ["NCCL_IB_TC"] == "41"
    del os.environ["NCCL_IB_TC"], os.environ["NCCL_IB_GID_INDEX"]
    assert mlptools.configure_nccl(preset="yolox", sysfs=SYSFS) == {"NCCL_IB_GID_INDEX": "3", "NCCL_IB_TC": "106"}


@pytest.mark.parametrize(("before", "after"), [((256, 4000), 1000), ((2000, 4000), 2000), ((256, 512), 512)])
def test_the_file_limit_is_raised_and_never_lowered(before, after):
    source = f"""
        import resource, sys, mlptools
        sys.modules["cv2"] = None
        resource.setrlimit(resource.RLIMIT_NOFILE, {before})
        print(mlptools.configure_module(1000), resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    """
    changes = {"RLIMIT_NOFILE": str(after)} if after != before[0] else {}
    assert succeeded(python(source)).stdout == f"{changes} {after}\n"


def test_opencv_is_quietened():
    pytest.importorskip("cv2", reason="needs OpenCV")
    succeeded(
        python(
            "import mlptools; mlptools.configure_module(); import cv2; assert cv2.getNumThreads() == 1 and not cv2.ocl.useOpenCL()"
        )
    )


def test_env():
    os.environ.update(RANK="1", WORLD_SIZE="2")
    facts = cli_json("env")
    assert (facts["launcher"], facts["rank"], facts["local_size"]) == ("torchrun", 1, 2)
    assert facts["binding"]["cpus"] and facts["topology"][0]["cores"] and facts["versions"]["mlperf-logging"]
    done = cli("env", env={"RANK": "x"})
    assert done.returncode == 2 and "RANK is 'x'" in done.stderr and "topology" in done.stdout
