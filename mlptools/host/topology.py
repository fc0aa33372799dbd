"""The machine's cores, memory nodes and accelerators, as sysfs shows them."""

import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

Core = tuple[int, ...]  # the logical CPUs of one physical core


class Node(NamedTuple):
    id: int
    cores: tuple[Core, ...]  # only what this process may use
    has_memory: bool  # likewise
    distances: dict[int, int]

    def distance_to(self, other: "Node") -> tuple[int, int]:
        return self.distances.get(other.id, 10 if other.id == self.id else 20), abs(other.id - self.id)


def read_text(path: Path) -> str:
    """Empty if it is absent or unreadable; some sysfs files fail with EINVAL."""
    try:
        return path.read_text().strip()
    except (OSError, UnicodeError):
        return ""


def parse_cpu_list(text: str) -> list[int]:
    spans = (part.partition("-") for part in text.split(",") if part.strip())
    return [cpu for first, _, last in spans for cpu in range(int(first), int(last or first) + 1)]


def format_cpu_list(cpus: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for cpu in sorted(cpus):
        if spans and spans[-1][1] == cpu - 1:
            spans[-1][1] = cpu
        else:
            spans.append([cpu, cpu])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)


def read_nodes(sysfs: Path, allowed_cpus: Collection[int], allowed_memory: Collection[int] | None) -> list[Node]:
    system = sysfs / "devices/system"

    def cores_of(cpus: Iterable[int]) -> tuple[Core, ...]:
        usable = {cpu for cpu in cpus if cpu in allowed_cpus}
        siblings = (
            parse_cpu_list(read_text(system / f"cpu/cpu{cpu}/topology/thread_siblings_list")) or [cpu] for cpu in usable
        )
        return tuple(sorted({tuple(cpu for cpu in core if cpu in usable) for core in siblings} - {()}))

    ids = sorted(int(path.name[4:]) for path in system.glob("node/node[0-9]*"))
    with_memory = parse_cpu_list(read_text(system / "node/has_memory")) or ids
    nodes = [
        Node(
            id,
            cores_of(parse_cpu_list(read_text(system / f"node/node{id}/cpulist"))),
            id in with_memory and (allowed_memory is None or id in allowed_memory),
            dict(zip(ids, map(int, read_text(system / f"node/node{id}/distance").split()), strict=False)),
        )
        for id in ids
    ]
    # Kernels without NUMA, and some containers, show no nodes.
    return nodes if any(node.cores for node in nodes) else [Node(0, cores_of(allowed_cpus), False, {})]


def allowed_memory_nodes() -> list[int] | None:
    lines = read_text(Path("/proc/self/status")).splitlines()
    return next((parse_cpu_list(line.split()[1]) for line in lines if line.startswith("Mems_allowed_list:")), None)


def accelerator_nodes(sysfs: Path, local_size: int) -> list[int | None]:
    """The memory node of each local rank's GPU or HPU, where that is known."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available() and torch.cuda.device_count() >= local_size:
        gpus = map(torch.cuda.get_device_properties, range(local_size))
        places = ([getattr(gpu, f"pci_{part}_id", -1) for part in ("domain", "bus", "device")] for gpu in gpus)
        return [None if -1 in place else pci_node(sysfs, "{:04x}:{:02x}:{:02x}.0".format(*place)) for place in places]
    return gaudi_nodes(sysfs, local_size, os.environ.get("HABANA_VISIBLE_MODULES", ""))


def pci_node(sysfs: Path, address: str) -> int | None:
    return _node_of(sysfs / "bus/pci/devices" / address)


def gaudi_nodes(sysfs: Path, local_size: int, visible_modules: str) -> list[int | None]:
    devices = {read_text(path): path.parent for path in sysfs.glob("class/accel/accel*/device/module_id")}
    modules = [name.strip() for name in visible_modules.split(",") if name.strip()] or [
        str(rank) for rank in range(local_size)
    ]
    nodes = [_node_of(devices[module]) if module in devices else None for module in modules]
    return (nodes + [None] * local_size)[:local_size]


def _node_of(device: Path) -> int | None:
    text = read_text(device / "numa_node")
    return int(text) if text.isdigit() else None  # -1 means unknown
