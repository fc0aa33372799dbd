"""NCCL's settings for InfiniBand and RoCE."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from mlptools import messages
from mlptools.host.defaults import announce, set_defaults
from mlptools.host.topology import read_text
from mlptools.text import natural_order

_PRESETS = {"yolox": ("PARALLEL", 3, 106)}
_SYSTEM_FILE = Path("/etc/nccl.conf")


class Port(NamedTuple):
    """One active port of an InfiniBand or RoCE adapter."""

    name: str
    link_layer: str
    gigabits: float  # a second; 0 if unknown


def configure_nccl(
    *,
    launch_mode: str | None = None,
    gid_index: int | None = None,
    traffic_class: int | None = None,
    preset: Literal["yolox"] | None = None,
    sysfs: str | Path = "/sys",
) -> dict[str, str]:
    """Name the fastest active ports of one link type in NCCL_IB_HCA. Call it before the process group is made.

    The other settings depend on the fabric, and stay unset unless they or a preset are given. What the
    environment or one of NCCL's configuration files sets is kept.
    """
    if preset is not None and preset not in _PRESETS:
        raise ValueError(f"unknown preset {preset!r}; there is {', '.join(_PRESETS)}")
    names = ("NCCL_LAUNCH_MODE", "NCCL_IB_GID_INDEX", "NCCL_IB_TC")
    wanted: dict[str, object] = dict(zip(names, _PRESETS[preset], strict=True)) if preset else {}
    given = zip(names, (launch_mode, gid_index, traffic_class), strict=True)
    wanted |= {name: value for name, value in given if value is not None}
    ports = active_ports(Path(sysfs))
    chosen = _fastest_of_one_link_type(ports)
    if chosen:
        # Without the "=", names are prefixes, and mlx5_1 selects mlx5_10 too.
        wanted["NCCL_IB_HCA"] = "=" + ",".join(port.name for port in chosen)

    for name, path in _configured_in_files().items():
        if wanted.pop(name, None) is not None and name not in os.environ:
            messages.info(f"{name} is left to {path}")
    changes = set_defaults(wanted)
    announce(changes)
    if "NCCL_IB_HCA" in changes and chosen != ports:
        left_out = ", ".join(f"{port.name} ({_kind(port)})" for port in ports if port not in chosen)
        messages.info(f"left out {left_out}: NCCL may fail or hang on ports that differ from {_kind(chosen[0])}")
    return changes


def active_ports(sysfs: Path) -> list[Port]:
    """Return the InfiniBand and RoCE ports that are up."""
    ports = [
        Port(f"{folder.parents[1].name}:{folder.name}", link_layer, _gigabits(folder))
        for folder in sysfs.glob("class/infiniband/*/ports/*")
        if read_text(folder / "state").split()[-1:] == ["ACTIVE"]
        and (link_layer := read_text(folder / "link_layer")) in ("InfiniBand", "Ethernet")
    ]
    return sorted(ports, key=lambda port: natural_order(port.name))


def _gigabits(port: Path) -> float:
    try:
        return float(read_text(port / "rate").partition(" ")[0])  # "400 Gb/sec (4X NDR)"
    except ValueError:
        return 0


def _fastest_of_one_link_type(ports: list[Port]) -> list[Port]:
    """Return the fastest ports; of two link types at that speed, the one with more ports, else InfiniBand."""
    kinds = [(port.gigabits, port.link_layer) for port in ports]
    best = max(kinds, key=lambda kind: (kind[0], kinds.count(kind), kind[1] == "InfiniBand"), default=None)
    return [port for port, kind in zip(ports, kinds, strict=True) if kind == best]


def _kind(port: Port) -> str:
    return f"{port.link_layer} at " + (f"{port.gigabits:g} Gb/s" if port.gigabits else "an unknown speed")


def _configured_in_files() -> dict[str, Path]:
    """Return the file that sets each variable. NCCL applies a file's line only if the environment lacks the name."""
    users_file = Path(os.environ.get("NCCL_CONF_FILE") or os.path.expanduser("~/.nccl.conf"))
    configured: dict[str, Path] = {}
    for path in (_SYSTEM_FILE, users_file):
        try:
            lines = path.read_text(errors="replace").splitlines()
        except OSError:  # NCCL goes on without it too
            continue
        configured |= {line.partition("=")[0]: path for line in lines if "=" in line}
    return configured
