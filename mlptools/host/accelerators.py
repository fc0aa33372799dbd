"""The memory node of each GPU or HPU, found without initialising CUDA, which would break it in forked children."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from mlptools.host.topology import read_text
from mlptools.text import natural_order

_NVIDIA_SMI_SECONDS = 60


def accelerator_nodes(sysfs: Path) -> list[int | None]:
    """Return the memory node of each accelerator that this process may use, by device index; None where unknown."""
    addresses = _addresses_from_torch() or _nvidia_addresses() or _amd_addresses(sysfs)
    if addresses:
        return [pci_node(sysfs, address) for address in addresses]
    return gaudi_nodes(sysfs, os.environ.get("HABANA_VISIBLE_MODULES", ""))


def pci_node(sysfs: Path, address: str) -> int | None:
    """Return the memory node of the device at a PCI address, or None if it is unknown."""
    return _node_of(sysfs / "bus/pci/devices" / address)


def gaudi_nodes(sysfs: Path, visible_modules: str) -> list[int | None]:
    """Return the memory node of each Gaudi module that is listed, or of every module if none is."""
    devices = {read_text(path): path.parent for path in sysfs.glob("class/accel/accel*/device/module_id")}
    modules = [name.strip() for name in visible_modules.split(",") if name.strip()]
    return [
        _node_of(devices[name]) if name in devices else None for name in modules or sorted(devices, key=natural_order)
    ]


def _addresses_from_torch() -> list[str]:
    torch = sys.modules.get("torch")
    if not (torch and torch.cuda.is_initialized()):
        return []
    gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    return [
        _address(gpu.pci_domain_id, gpu.pci_bus_id, gpu.pci_device_id) for gpu in gpus if hasattr(gpu, "pci_bus_id")
    ]


def ask_nvidia_smi(*fields: str) -> list[list[str]]:
    """Return the values of the fields for each GPU, or no rows if nvidia-smi is missing or fails."""
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=_NVIDIA_SMI_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.strip().split(", ") for line in listing.stdout.splitlines()]


def _nvidia_addresses() -> list[str]:
    """Ask nvidia-smi, which lists only the GPUs that the cgroup allows, in CUDA's order where all are of one model."""
    # It pads the domain to eight digits, and sysfs to four.
    gpus = [(row[0], row[1].lower()[-12:]) for row in ask_nvidia_smi("uuid", "pci.bus_id") if len(row) == 2]
    return _visible(gpus, "CUDA_VISIBLE_DEVICES")


def _amd_addresses(sysfs: Path) -> list[str]:
    gpus = []
    for path in sorted(sysfs.glob("class/kfd/kfd/topology/nodes/*/properties"), key=lambda path: int(path.parent.name)):
        facts = {name: int(value) for name, value in map(str.split, read_text(path).splitlines())}
        if facts.get("simd_count"):  # the other nodes are CPUs
            place = facts["location_id"]
            address = _address(facts.get("domain", 0), place >> 8, place >> 3 & 31)
            gpus.append((f"GPU-{facts.get('unique_id', 0):016x}", address))
    # HIP chooses among those that the runtime under it shows.
    hip = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    return _visible([("", address) for address in _visible(gpus, "ROCR_VISIBLE_DEVICES")], hip)


def _visible(gpus: Sequence[tuple[str, str]], variable: str) -> list[str]:
    """Return the addresses of the (UUID, address) pairs that the variable lists, up to the first that is unknown."""
    if variable not in os.environ:
        return [address for _, address in gpus]
    addresses = []
    for name in map(str.strip, os.environ[variable].split(",")):
        found = [
            address
            for index, (uuid, address) in enumerate(gpus)
            if name == str(index) or (name and uuid.startswith(name))
        ]
        if len(found) != 1:
            break
        addresses += found
    return addresses


def _address(domain: int, bus: int, device: int) -> str:
    return f"{domain:04x}:{bus:02x}:{device:02x}.0"


def _node_of(device: Path) -> int | None:
    text = read_text(device / "numa_node")
    return int(text) if text.isdigit() else None  # -1 means unknown
