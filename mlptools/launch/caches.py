"""Flush the page cache ahead of a run, on every node that it may use, and log whether that worked."""

import contextlib
import os
import socket
import subprocess
from pathlib import Path

from mlptools import environment, messages
from mlptools.errors import os_reason
from mlptools.records.encode import format_record
from mlptools.records.files import keep_earlier_run
from mlptools.records.record import now_ms
from mlptools.text import listing

# A rule of sudo's matches the command word for word, and this is the one that submitters' scripts use.
_SYSCTL = "/sbin/sysctl vm.drop_caches=3"
_DROP = f"{{ echo 3 > /proc/sys/vm/drop_caches; }} 2> /dev/null || sudo -n {_SYSCTL}"
_BLAME = 'echo "${SLURMD_NODENAME:-$(uname -n)}: $said" >&2; exit 1'
_FLUSH = ["/bin/sh", "-c", f"said=$(exec 2>&1; sync && {{ {_DROP}; }}) || {{ {_BLAME}; }}"]  # a node needs no Python
_CURE = f"That takes root, or a rule of sudo's with NOPASSWD: {_SYSCTL}"
_NODES_OF_GROUP = "SLURM_JOB_NUM_NODES_HET_GROUP_"
_TASK_LAYOUT = ("SLURM_HOSTFILE", "SLURM_DISTRIBUTION")  # which could put two of the tasks on one node


def flush_this_machine() -> bool:
    """Flush this machine's page cache, and return whether that worked. If not, a warning says why."""
    return _succeeds(_FLUSH)


def flush_allocation(own_ranks: bool) -> bool:
    """Flush each node of the enclosing allocation, or else this machine, and return whether every one was flushed."""
    if groups := [name for name in os.environ if name.startswith(_NODES_OF_GROUP)]:  # of a heterogeneous job
        flushes = [
            _flush_nodes(os.environ[name], f"--het-group={name.removeprefix(_NODES_OF_GROUP)}") for name in groups
        ]
        return all(flushes)
    if environment.read("SLURM_JOB_ID"):
        nodes = environment.read("SLURM_JOB_NUM_NODES") or environment.read("SLURM_NNODES") or "1"
        if nodes != "1" or not environment.read("SLURMD_NODENAME"):  # salloc's shell may be on none of them
            return _flush_nodes(nodes)
    elif own_ranks and _may_have_other_nodes():
        messages.warn("only under Slurm can the other nodes' caches be flushed; do that in the script, and log it")
        flush_this_machine()
        return False
    return flush_this_machine()


def log_flush(was_flushed: bool, log: str) -> str:
    """Add a cache_clear record to `log`, and return its line, for the job's output."""
    keep_earlier_run(log)  # now, or Run would move this run's cache_clear away with it
    metadata = {"file": "mlptools launch", "lineno": 0, "host": socket.gethostname()}
    line = format_record("", now_ms(), "POINT_IN_TIME", "cache_clear", was_flushed, metadata)
    try:
        os.makedirs(os.path.dirname(os.path.abspath(log)), exist_ok=True)
        with open(log, "a", encoding="ascii") as file:
            file.write(line + "\n")
    except OSError as error:
        messages.warn(f"cannot write to {log}: {os_reason(error)}")
    return line


def _flush_nodes(nodes: str, *options: str) -> bool:
    layout = f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"
    return _succeeds(["srun", *options, *layout, "--overlap", "--kill-on-bad-exit=0", *_FLUSH])


def _succeeds(command: list[str]) -> bool:
    variables = {name: value for name, value in os.environ.items() if name not in _TASK_LAYOUT}
    try:
        done = subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        messages.warn(f"the page cache was not flushed: cannot start {command[0]}: {os_reason(error)}")
        return False
    if done.returncode:
        causes = [line for line in done.stderr.splitlines() if "Exited with exit code" not in line]  # srun's echo
        cure = f". {_CURE}" if "sudo" in done.stderr else ""
        messages.warn(f"the page cache was not flushed: {listing(causes, most=3)}{cure}")
    return not done.returncode


def _may_have_other_nodes() -> bool:
    """Return whether this is in an allocation of Flux's, or in one of LSF's or PBS's with several hosts."""
    hosts = environment.read("LSB_MCPU_HOSTS").split()[::2]  # each is followed by its slots
    with contextlib.suppress(OSError):
        hosts += Path(environment.read("PBS_NODEFILE")).read_text(errors="replace").split()
    return len(set(hosts)) > 1 or bool(environment.read("FLUX_URI"))
