"""Bring a job's ranks to one store, at rank 0's address and the job's port."""

import contextlib
import hashlib
import os
import socket
import struct
import sys
import threading
import time
from datetime import timedelta
from typing import Any, NamedTuple

from mlptools import environment, messages
from mlptools.distributed.file_limit import raise_file_limit
from mlptools.distributed.launcher_variables import AGENT_STORE_VARIABLE, FLUX, SRUN
from mlptools.distributed.master_address import LOCALHOST, LOOPBACK, master_address, why_not_this_machine
from mlptools.distributed.placement import Placement
from mlptools.distributed.vendors import Gaudi
from mlptools.errors import DistError, import_extra, os_reason

_HABANA_PORT = "12345"
_LAUNCH_VARIABLES = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")  # which differ for each start of ranks
_JOB_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID", *_LAUNCH_VARIABLES, "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID")
_DERIVED_PORTS = range(20000, 30000)  # below the range that Linux hands to outgoing connections
_GREETING_SECONDS = 1.0
_CONNECTIONS_PER_RANK = 4  # its group's, its launcher's, one in a long wait, and one to spare
_OTHER_FILES = 512


class Deadline(NamedTuple):
    """One time limit for all the steps of a meeting."""

    seconds: float
    end: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(seconds, time.monotonic() + seconds)

    def left(self) -> float:
        return max(self.end - time.monotonic(), 0)


class Meeting(NamedTuple):
    """A connection to the job's store, and where that store listens."""

    store: Any
    address: str
    port: int
    doubt: str | None = None  # why the other ranks may not find it

    def as_variables(self) -> dict[str, str]:
        """Return the environment variables that lead another process to this store."""
        variables = {"MASTER_ADDR": self.address, "MASTER_PORT": str(self.port)}
        return variables | (loopback_interfaces() if self.address == LOOPBACK else {})


def loopback_interfaces() -> dict[str, str]:
    """Return the variables that keep gloo and NCCL on loopback. They listen on the public address by default."""
    name = "lo0" if sys.platform == "darwin" else "lo"
    return {variable: os.environ.get(variable) or name for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")}


def host_store(address: str, port: int, timeout: float, ranks: int) -> Meeting:
    """Start a store on a socket that is bound here, as TCPStore itself would listen on every interface."""
    raise_file_limit(_CONNECTIONS_PER_RANK * ranks + _OTHER_FILES, needed=ranks)
    try:
        if address == LOOPBACK or not socket.has_dualstack_ipv6():
            listener = socket.create_server((LOOPBACK if address == LOOPBACK else "", port), backlog=4096)
        else:
            listener = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=4096)
    except OSError as error:
        raise DistError(
            f"cannot listen on port {port} ({os_reason(error).split(' (')[0]}); set MASTER_PORT to a free one"
        ) from None
    port = listener.getsockname()[1]
    arguments = LOOPBACK, port, None, True, timedelta(seconds=timeout)
    options = {"wait_for_workers": False, "master_listen_fd": listener.detach()}
    store_class = import_extra("torch.distributed", "torch").TCPStore
    try:
        store = store_class(*arguments, **options)
    except NotImplementedError:  # in torch 2.6, only the older server takes a socket
        store = store_class(*arguments, **options, use_libuv=False)
    return Meeting(store, address, port)


def meet(placement: Placement, port: int | str | None, deadline: Deadline, generation: int = 0) -> Meeting:
    """Start the job's store on rank 0, or connect to it, unless the launcher hosts one.

    `port` wins over MASTER_PORT. With neither, the port is derived from the job and from `generation`, the number of
    groups before this one, whose stores may still be open.
    """
    address, given_port = _master_variables()
    if (
        os.environ.get(AGENT_STORE_VARIABLE) == "True"
        and address
        and given_port
        and port in (None, given_port, _port(given_port))
    ):
        is_first_of_many = address == LOOPBACK and placement.local_size != placement.world_size
        return _connect(LOCALHOST if is_first_of_many else address, _port(given_port), deadline)
    address = master_address(placement, address)
    chosen = _port(port, "master_port") if port is not None else _port(given_port) if given_port else None
    job = _job_id(placement)
    port = chosen or _DERIVED_PORTS[(int(job, 16) + generation) % len(_DERIVED_PORTS)]
    if placement.rank == 0:
        meeting = host_store(address, port, deadline.seconds, placement.world_size or 1)
        if doubt := why_not_this_machine(address):  # no error, as the address may be forwarded to this machine
            messages.warn_once(doubt)
            meeting = meeting._replace(doubt=doubt)
    else:
        meeting = _connect(address, port, deadline)
    if chosen:
        return meeting
    # Another job may have derived the same port, and its ranks must not be taken for ours.
    return meeting._replace(store=import_extra("torch.distributed", "torch").PrefixStore(job, meeting.store))


def _master_variables() -> tuple[str | None, str | None]:
    """Return MASTER_ADDR and MASTER_PORT, without the defaults that Habana's import fills in.

    Those would send every node to itself and every job to one port. Beside an address that was given, the port counts.
    """
    address, port = os.environ.get("MASTER_ADDR") or None, os.environ.get("MASTER_PORT") or None
    if Gaudi.package not in sys.modules or AGENT_STORE_VARIABLE in os.environ or address != LOCALHOST:
        return address, port
    exported: dict[str, str] = {}
    with contextlib.suppress(OSError):
        exported = environment.at_start_of(os.getpid())
    is_habanas_port = port == _HABANA_PORT and "MASTER_PORT" not in exported
    return address if "MASTER_ADDR" in exported else None, None if is_habanas_port else port


def _port(value: int | str, name: str = "MASTER_PORT") -> int:
    text = str(value).strip()
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 65536):
        raise DistError(f"{name} is {value!r}, expected a port from 1 to 65535")
    return int(text)


def _connect(address: str, port: int, deadline: Deadline) -> Meeting:
    # TCPStore would retry too, but with a stack trace on stderr each time.
    while not _accepts_connections(address, port, min(deadline.left(), 5)):
        if not deadline.left():
            raise DistError(
                f"rank 0 was not found within {deadline.seconds:g} s: nothing listens on {address}:{port}; "
                "check MASTER_ADDR and MASTER_PORT"
            )
        time.sleep(0.05)
    store_class = import_extra("torch.distributed", "torch").TCPStore
    stores = []

    def open_store() -> None:
        with contextlib.suppress(RuntimeError):
            stores.append(store_class(address, port, None, False, timedelta(seconds=deadline.seconds)))

    # TCPStore waits without limit for the answer to its greeting.
    opener = threading.Thread(target=open_store, daemon=True, name="mlptools-connect")
    opener.start()
    opener.join(max(deadline.left(), _GREETING_SECONDS))
    if not stores:
        raise DistError(
            f"what listens on {address}:{port} does not answer as rank 0's store; if another program has that port, "
            "set MASTER_PORT to a free one"
        )
    return Meeting(stores[0], address, port)


def _accepts_connections(address: str, port: int, seconds: float) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((address, port), timeout=seconds):
        return True
    return False


def _job_id(placement: Placement) -> str:
    """Return an ID that a job's ranks share and other jobs do not, as far as the launcher lets us tell."""
    parts: list[object] = [os.getuid(), placement.world_size, *map(os.environ.get, _JOB_VARIABLES)]
    has_own_id = placement.launcher in (SRUN, FLUX) or any(map(os.environ.get, _LAUNCH_VARIABLES))
    is_one_machine = placement.local_size == placement.world_size or not os.environ.get("MASTER_ADDR")
    if not has_own_id and placement.may_be_one_machine and is_one_machine:
        parts.append(_launcher_pid())
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _launcher_pid() -> int:
    """Return the launcher's process ID. Hydra's socket gives it even when a shell script stands in between."""
    with contextlib.suppress(KeyError, ValueError, OSError, AttributeError):
        with socket.socket(fileno=os.dup(int(os.environ["PMI_FD"]))) as pmi:
            pid: int = struct.unpack("3i", pmi.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        return pid
    return os.getppid()
