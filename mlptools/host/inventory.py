"""What this machine shows of itself, under the field names of an MLPerf system file."""

import platform
import re
from collections import Counter
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from mlptools.host.accelerators import ask_nvidia_smi
from mlptools.host.topology import read_text

_FRAMEWORKS = {"torch": "PyTorch", "jax": "JAX", "tensorflow": "TensorFlow"}
_LIBRARIES = (
    "lightning",
    "pytorch-lightning",
    "transformers",
    "deepspeed",
    "nemo-toolkit",
    "megatron-core",
    "transformer-engine",
    "habana-torch-plugin",
)


class Accelerator(NamedTuple):
    """One GPU or HPU. What its driver does not say is ""."""

    model: str
    memory: str = ""
    driver: str = ""


def inventory(root: Path = Path("/")) -> dict[str, str]:
    """Return the system fields that the machine whose /proc, /sys and /etc lie under `root` gives an answer to."""
    accelerators = _nvidia_gpus() or _amd_gpus(root / "sys") or _gaudis(root / "sys")
    memory = re.search(r"MemTotal:\s*(\d+) kB", read_text(root / "proc/meminfo"))
    release = re.search(r"""(?m)^PRETTY_NAME=["']?([^"'\n]*)""", read_text(root / "etc/os-release"))
    frameworks = _installed(_FRAMEWORKS)
    software = [
        *frameworks,
        *_installed({name: name for name in _LIBRARIES}),
        *dict.fromkeys(each.driver for each in accelerators if each.driver),
        f"Python {platform.python_version()}",
        f"{platform.system()} {platform.release()}",
    ]
    fields = _processors(root) | {
        "host_memory_capacity": f"{int(memory[1]) / 2**20:.1f} GiB" if memory else "",
        # A machine with none may be a login node, or lack a driver, so that is no answer.
        "accelerators_per_node": str(len(accelerators) or ""),
        "accelerator_model_name": _summary([each.model for each in accelerators]),
        "accelerator_memory_capacity": _summary([each.memory for each in accelerators]),
        "framework": frameworks[0] if len(frameworks) == 1 else "",
        "other_software_stack": ", ".join(software),
        "operating_system": release[1] if release else "",
    }
    return {field: value for field, value in fields.items() if value}


def _processors(root: Path) -> dict[str, str]:
    """Return the processors' fields. Counts are for one processor, and a virtual machine's cores are not real."""
    cpuinfo = read_text(root / "proc/cpuinfo")
    models = dict.fromkeys(name.strip() for name in re.findall(r"(?m)^model name\s*:(.*)", cpuinfo))
    fields = {"host_processor_model_name": ", ".join(models)}
    threads = [
        (read_text(folder / "physical_package_id"), read_text(folder / "thread_siblings_list"))
        for folder in root.glob("sys/devices/system/cpu/cpu[0-9]*/topology")
    ]
    packages = {package for package, _ in threads}
    if packages and all(map(str.isdigit, packages)):
        fields["host_processors_per_node"] = str(len(packages))
        if re.search(r"(?m)^flags\s*:.*\bhypervisor\b", cpuinfo):
            fields["host_processor_vcpu_count"] = str(len(threads) // len(packages))
        else:
            fields["host_processor_core_count"] = str(len(set(threads)) // len(packages))
    return fields


def _nvidia_gpus() -> list[Accelerator]:
    rows = [row for row in ask_nvidia_smi("name", "memory.total", "driver_version") if len(row) == 3]
    # What it does not know is "[N/A]", or another reason in brackets.
    return [Accelerator(name, "" if "[" in size else size, f"NVIDIA driver {driver}") for name, size, driver in rows]


def _amd_gpus(sysfs: Path) -> list[Accelerator]:
    return [
        Accelerator(read_text(path.parent / "product_name"), f"{int(size) // 2**20} MiB")
        for path in sorted(sysfs.glob("bus/pci/drivers/amdgpu/*/mem_info_vram_total"))
        if (size := read_text(path)).isdigit()
    ]


def _gaudis(sysfs: Path) -> list[Accelerator]:
    modules = sorted(sysfs.glob("class/accel/accel*/device/module_id"))
    return [Accelerator(read_text(path.parent / "device_type")) for path in modules]


def _summary(values: list[str]) -> str:
    """Return the value that all devices share, or each value with its count, or "" if any is unknown."""
    counts = Counter(values)
    if "" in counts:
        return ""
    return values[0] if len(counts) == 1 else ", ".join(f"{number}x {value}" for value, number in counts.items())


def _installed(titles: dict[str, str]) -> list[str]:
    """Return the title and version of each installed package, without importing any."""
    found = ((title, next(iter(metadata.distributions(name=package)), None)) for package, title in titles.items())
    return [f"{title} {distribution.version}" for title, distribution in found if distribution]
