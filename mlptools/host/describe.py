"""What this process can see of its launcher, devices and machine."""

import importlib.util
import os
import platform
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Any

from mlptools.distributed import ranks
from mlptools.distributed.devices import best_accelerator
from mlptools.distributed.placement import launcher_placement
from mlptools.errors import MlptoolsError
from mlptools.host import topology
from mlptools.host.binding import SYSFS, chosen_binding
from mlptools.host.nccl import active_ports
from mlptools.version import __version__

_PACKAGES = ("mlperf-logging", "torch", "numpy", "msgspec", "submitit", "habana-torch-plugin")


def describe() -> dict[str, Any]:
    """Return the facts that `mlptools env` prints. One that is unknown is None, with the reason under "problems"."""
    problems: list[str] = []

    def attempt(find: Callable[[], Any]) -> Any:
        try:
            return find()
        except MlptoolsError as error:
            problems.append(str(error))
            return None

    return {
        "launcher": attempt(lambda: getattr(launcher_placement().launcher, "name", None)),
        "rank": attempt(ranks.get_rank),
        "world_size": attempt(ranks.get_world_size),
        "local_rank": attempt(ranks.get_local_rank),
        "local_size": attempt(ranks.get_local_size),
        "devices": attempt(_devices) if importlib.util.find_spec("torch") else None,
        "rdma_ports": [port.name for port in active_ports(SYSFS)],
        "topology": _nodes() if sys.platform == "linux" else None,
        "binding": attempt(_binding) if sys.platform == "linux" else None,
        "versions": {"python": platform.python_version(), "mlptools": __version__}
        | {name: _version(name) for name in _PACKAGES},
        "problems": list(dict.fromkeys(problems)),
    }


def _devices() -> dict[str, Any]:
    accelerator = best_accelerator()
    try:
        return {"type": accelerator.type, "backend": accelerator.backend, "names": accelerator.names()}
    except RuntimeError as error:
        raise MlptoolsError(f"the {accelerator.type} devices cannot be asked for their names: {error}") from None


def _nodes() -> list[dict[str, Any]]:
    return [
        {
            "node": node.id,
            "cores": len(node.cores),
            "cpus": topology.format_cpu_list(cpu for core in node.cores for cpu in core),
            "has_memory": node.has_memory,
        }
        for node in topology.read_nodes(SYSFS, os.sched_getaffinity(0), topology.allowed_memory_nodes())
    ]


def _binding() -> dict[str, Any]:
    binding = chosen_binding()
    return binding._asdict() | {"cpus": topology.format_cpu_list(binding.cpus)}


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
