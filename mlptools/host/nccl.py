"""NCCL's settings for InfiniBand and RoCE."""

from pathlib import Path
from typing import Literal

from mlptools.host.settings import announce, set_defaults
from mlptools.host.topology import read_text
from mlptools.text import natural_order

_PRESETS = {"yolox": ("PARALLEL", 3, 106)}


def configure_nccl(
    *,
    launch_mode: str | None = None,
    gid_index: int | None = None,
    traffic_class: int | None = None,
    preset: Literal["yolox"] | None = None,
    sysfs: str | Path = "/sys",
) -> dict[str, str]:
    """Name the active ports in NCCL_IB_HCA. Call it before the process group is made.

    The other settings depend on the fabric, and stay unset unless they or a preset are given.
    """
    if preset is not None and preset not in _PRESETS:
        raise ValueError(f"unknown preset {preset!r}; there is {', '.join(_PRESETS)}")
    names, given = (("NCCL_LAUNCH_MODE", "NCCL_IB_GID_INDEX", "NCCL_IB_TC"), (launch_mode, gid_index, traffic_class))
    changes = set_defaults(dict(zip(names, given, strict=True)))
    changes |= set_defaults(dict(zip(names, _PRESETS[preset], strict=True)) if preset else {})
    if ports := active_ports(Path(sysfs)):
        # Without the "=", names are prefixes, and mlx5_1 selects mlx5_10 too.
        changes |= set_defaults({"NCCL_IB_HCA": "=" + ",".join(ports)})
    announce(changes)
    return changes


def active_ports(sysfs: Path) -> list[str]:
    ports = [
        f"{port.parents[1].name}:{port.name}"
        for port in sysfs.glob("class/infiniband/*/ports/*")
        if read_text(port / "state").split()[-1:] == ["ACTIVE"]
        and read_text(port / "link_layer") in ("InfiniBand", "Ethernet")
    ]
    return sorted(ports, key=natural_order)
