"""Host tuning. Plans are tested on sysfs trees; binding is tested for real."""

import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mlptools
from mlptools.host import topology
from mlptools.host.binding import ranks_sharing_mask
from mlptools.host.plan import plan_bindings
from mlptools.host.process import flush_page_cache
from tests.helpers import cli, cli_json, python, succeeded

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
    bindings = plan(nodes, [topology.pci_node(SYSFS, f"0000:{gpu:02x}:00.0") for gpu in range(8)])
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
    assert topology.gaudi_nodes(SYSFS, 8, "") == [0] * 4 + [1] * 4
    assert plan(nodes, topology.gaudi_nodes(SYSFS, 2, "6,1")) == [("40-79,120-159", 1, 40), ("0-39,80-119", 0, 40)]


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
    cores = [core for binding in bindings for core in {cpu % 1000 for cpu in binding.cpus}]
    assert all(binding.cpus and sizes[binding.memory_node] for binding in bindings) and len(bindings) == len(near)
    assert len(near) > sum(sizes) or len(cores) == len(set(cores))


def test_a_launchers_own_binding_is_not_divided_again():
    open_mpi = {"OMPI_MCA_orte_bound_at_launch": "1", "OMPI_COMM_WORLD_LOCAL_RANK": "1"}
    assert ranks_sharing_mask(open_mpi, 1, 4, range(32), 64) == [1, 3]
    assert ranks_sharing_mask(open_mpi, 1, 2, range(2), 64) == [1]
    assert ranks_sharing_mask({"SLURM_LOCALID": "1", "SLURM_CPU_BIND_LIST": "0x3,0xC,0xC"}, 1, 3, range(2), 64) == [
        1,
        2,
    ]
    assert ranks_sharing_mask({"HYDRA_USER_PROVIDED_BINDING": "1", "MPI_LOCALRANKID": "3"}, 3, 8, range(16), 128) == [3]
    assert ranks_sharing_mask({"SLURM_LOCALID": "1"}, 1, 2, range(8), 64) == [0, 1]


BIND = """
    import json, os, sys, threading, time, mlptools
    os.sched_setaffinity(0, json.loads(sys.argv[1]))
    threading.Thread(target=time.sleep, args=(100,), daemon=True).start()
    changes = mlptools.bind_cores_for_best_perf()
    mlptools.bind_cores_for_best_perf()
    masks = {tuple(sorted(os.sched_getaffinity(int(thread)))) for thread in os.listdir("/proc/self/task")}
    policy = open("/proc/self/numa_maps").readline().split()[1] if "memory_node" in changes else None
    print(json.dumps([list(masks), os.environ["OMP_NUM_THREADS"], changes, policy]))
"""


def bound(cpus, **variables):
    return json.loads(succeeded(python(BIND, json.dumps(cpus), env=variables)).stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="binding needs Linux")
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


def test_nccl_gets_the_active_ports_by_their_exact_names(messages):
    ports = {"mlx5_10/1": "InfiniBand", "mlx5_1/1": "Ethernet", "mlx4_0/2": "InfiniBand", "efa_0/1": "Unspecified"}
    for port, layer in (ports | {"mlx5_2/1": "InfiniBand"}).items():
        folder = f"class/infiniband/{port.replace('/', '/ports/')}"
        put(f"{folder}/state", "4: ACTIVE" if port in ports else "1: DOWN")
        put(f"{folder}/link_layer", layer)
    os.environ["PATH"] = ""
    assert mlptools.configure_nccl(sysfs=SYSFS) == {"NCCL_IB_HCA": "=mlx4_0:2,mlx5_1:1,mlx5_10:1"}
    assert messages == ["set NCCL_IB_HCA==mlx4_0:2,mlx5_1:1,mlx5_10:1"]
    assert [name for name in os.environ if name.startswith("NCCL")] == ["NCCL_IB_HCA"]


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


def test_a_cache_that_cannot_be_flushed_says_why(messages):
    assert not flush_page_cache("absent") and "No such file" in messages[0] and not Path("absent").exists()


def test_env():
    os.environ.update(RANK="1", WORLD_SIZE="2")
    facts = cli_json("env")
    assert (facts["launcher"], facts["rank"], facts["local_size"]) == ("torchrun", 1, 2)
    assert facts["binding"]["cpus"] and facts["topology"][0]["cores"] and facts["versions"]["mlperf-logging"]
    done = cli("env", env={"RANK": "x"})
    assert done.returncode == 2 and "RANK is 'x'" in done.stderr and "topology" in done.stdout
