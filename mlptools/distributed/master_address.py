"""Find the address of rank 0's machine, at which the other ranks look for its store."""

import contextlib
import os
import re
import socket
import subprocess
from pathlib import Path

from mlptools.distributed.launcher_variables import FLUX, SRUN
from mlptools.distributed.placement import Placement
from mlptools.errors import DistError, import_extra

LOOPBACK = "127.0.0.1"  # as a meeting's address: all ranks are on this machine
LOCALHOST = "localhost"  # as a meeting's address: rank 0 is on this machine, but others need not be


def master_address(placement: Placement, given: str | None) -> str:
    """Return rank 0's address, which is the `given` MASTER_ADDR unless all ranks are on this machine."""
    if placement.local_size == placement.world_size:
        return LOOPBACK
    if given in (LOCALHOST, LOOPBACK):  # some operators give it to the first node of many
        return LOCALHOST
    if given:
        if not _addresses_of(given):
            raise DistError(f"MASTER_ADDR is {given!r}, which this machine cannot resolve")
        return given
    node_count = os.environ.get("FLUX_JOB_NNODES" if placement.launcher is FLUX else "SLURM_JOB_NUM_NODES", "1")
    if placement.may_be_one_machine and (placement.launcher is None or node_count == "1"):
        return LOOPBACK
    # The job's list may start outside the step; mpirun starts where the job script runs, on the job's first node.
    variable = "SLURM_STEP_NODELIST" if placement.launcher is SRUN else "SLURM_JOB_NODELIST"
    if not (nodes := _nodes_in(variable)):
        raise DistError(
            "the job spans several machines, and rank 0's address is not known: set MASTER_ADDR on every rank"
        )
    if placement.launcher is SRUN and (first := _first_in_host_file()) in nodes:
        return _slurm_address(first, "SLURM_HOSTFILE")
    return _slurm_address(nodes[0], variable)


def why_not_this_machine(address: str) -> str | None:
    """Return what rank 0 has to say of a meeting's address that is none of its own, or None if it is."""
    for family, place in _addresses_of(address):
        with contextlib.suppress(OSError), socket.socket(family) as probe:
            probe.bind((place, 0))
            return None
    is_given = os.environ.get("MASTER_ADDR") == address
    source = f"MASTER_ADDR is {address}" if is_given else f"the ranks meet at {address}, by Slurm's list of nodes"
    return f"{source}, but rank 0 runs on another machine, {socket.gethostname()}; set MASTER_ADDR to that one"


def _nodes_in(variable: str) -> list[str]:
    if not (text := os.environ.get(variable)):
        return []
    hostlist = import_extra("hostlist", "slurm")
    try:
        nodes: list[str] = hostlist.expand_hostlist(text)
    except hostlist.BadHostlist:
        raise DistError(f"{variable} is {text!r}, which is not a list of hosts") from None
    return nodes


def _first_in_host_file() -> str:
    """Return the node on which srun has put task 0 by a host file, or nothing. Slurm's own lists are sorted."""
    path = os.environ.get("SLURM_HOSTFILE")
    if not path or not os.environ.get("SLURM_DISTRIBUTION", "arbitrary").startswith("arbitrary"):
        return ""
    hostlist = import_extra("hostlist", "slurm")
    with contextlib.suppress(OSError, hostlist.BadHostlist, IndexError):  # a container may not see the file
        text = Path(path).read_text("utf-8-sig", "replace")
        hosts = re.sub(r"#.*|\*\d+", "", text)  # comments, and counts of tasks as in node*8
        return str(hostlist.expand_hostlist(hosts.split()[0])[0])
    return ""


def _slurm_address(node: str, variable: str) -> str:
    if _addresses_of(node):
        return node
    # A node's name in Slurm need not be a host name.
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["sinfo", "--noheader", "--nodes", node, "--format", "%o"]
        for address in subprocess.run(command, capture_output=True, text=True, timeout=20).stdout.split()[:1]:
            if _addresses_of(address):
                return address
    raise DistError(f"cannot resolve {node}, the first node of {variable}: set MASTER_ADDR on every rank")


def _addresses_of(host: str) -> list[tuple[socket.AddressFamily, str]]:
    try:
        return [(family, str(place[0])) for family, *_, place in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError):
        return []
