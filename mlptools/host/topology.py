"""The machine's cores and memory nodes, as sysfs shows them."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

Core = tuple[int, ...]  # the logical CPUs of one physical core


class Node(NamedTuple):
    """One NUMA node."""

    id: int
    cores: tuple[Core, ...]  # only what this process may use
    has_memory: bool  # that this process may use
    distances: dict[int, int]

    def distance_to(self, other: "Node") -> tuple[int, int]:
        """Return a sort key for how far another node is: sysfs's distance, then the difference of their numbers."""
        return self.distances.get(other.id, 10 if other.id == self.id else 20), abs(other.id - self.id)


def read_text(path: Path) -> str:
    """Return a file's text, or "" if it is absent or unreadable. Some sysfs files fail with EINVAL."""
    try:
        return path.read_text().strip()
    except (OSError, UnicodeError):
        return ""


def parse_cpu_list(text: str) -> list[int]:
    """Return the numbers in a list such as "0-3,8"."""
    spans = (part.partition("-") for part in text.split(",") if part.strip())
    return [cpu for first, _, last in spans for cpu in range(int(first), int(last or first) + 1)]


def format_cpu_list(cpus: Iterable[int]) -> str:
    """Return numbers as a list such as "0-3,8"."""
    spans: list[list[int]] = []
    for cpu in sorted(cpus):
        if spans and spans[-1][1] == cpu - 1:
            spans[-1][1] = cpu
        else:
            spans.append([cpu, cpu])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)


def read_nodes(sysfs: Path, allowed_cpus: Collection[int], allowed_memory: Collection[int] | None) -> list[Node]:
    """Return the machine's NUMA nodes, with only the cores and memory that are allowed."""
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
    """Return the memory nodes that this process's cgroup allows, or None if Linux does not say."""
    lines = read_text(Path("/proc/self/status")).splitlines()
    return next((parse_cpu_list(line.split()[1]) for line in lines if line.startswith("Mems_allowed_list:")), None)
