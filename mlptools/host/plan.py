"""Which cores and memory each local rank gets: a pure function of the topology."""

from collections.abc import Sequence
from typing import NamedTuple

from mlptools.host.topology import Core, Node


class Binding(NamedTuple):
    """The CPUs, memory node and number of threads that one rank gets."""

    cpus: tuple[int, ...]
    memory_node: int | None
    threads: int  # one for each physical core


def plan_bindings(nodes: Sequence[Node], accelerator_nodes: Sequence[int | None]) -> list[Binding]:
    """Return a binding for each rank, near its accelerator's node. No two share a core unless there are too few."""
    homes = _homes(nodes, accelerator_nodes)
    bindings = []
    for rank, home in enumerate(homes):
        neighbours = [other for other, node in enumerate(homes) if node.id == home.id]
        cores = _share(home.cores, neighbours.index(rank), len(neighbours))
        # A node with memory and no CPUs is a GPU's or an expander's, and is the last resort.
        memories = [node for node in nodes if node.has_memory]
        memory = min(memories, key=lambda node: (not node.cores, home.distance_to(node)), default=None)
        cpus = tuple(sorted(cpu for core in cores for cpu in core))
        bindings.append(Binding(cpus, memory.id if memory else None, len(cores)))
    return bindings


def _homes(nodes: Sequence[Node], accelerator_nodes: Sequence[int | None]) -> list[Node]:
    """Return the node on which each rank runs: the nearest to its accelerator that has room."""
    usable, by_id = [node for node in nodes if node.cores], {node.id: node for node in nodes}
    load = {node.id: 0 for node in usable}

    def crowding(node: Node) -> int:
        """Return 0 while a whole core is free, 1 while an SMT thread is, and more with each round of sharing."""
        return 0 if load[node.id] < len(node.cores) else 1 + load[node.id] // sum(map(len, node.cores))

    homes: dict[int, Node] = {}
    for rank, near in enumerate(accelerator_nodes):
        if near is not None and (origin := by_id.get(near)):
            homes[rank] = min(usable, key=lambda node: (crowding(node), origin.distance_to(node)))
            load[homes[rank].id] += 1
    # The rest go where each gets the most cores, with consecutive ranks together.
    others, places = [rank for rank in range(len(accelerator_nodes)) if rank not in homes], []
    for _ in others:
        places.append(min(usable, key=lambda node: (crowding(node), (load[node.id] + 1) / len(node.cores))))
        load[places[-1].id] += 1
    homes |= zip(others, sorted(places, key=lambda node: node.id), strict=True)
    return [homes[rank] for rank in range(len(accelerator_nodes))]


def _share(cores: Sequence[Core], index: int, sharers: int) -> Sequence[Core]:
    """Return one of `sharers` equal parts of the cores, or a single SMT thread if there are too few cores."""
    if sharers <= len(cores):
        return cores[index * len(cores) // sharers : (index + 1) * len(cores) // sharers]
    threads = [core[level] for level in range(max(map(len, cores))) for core in cores if level < len(core)]
    return [(threads[index % len(threads)],)]
