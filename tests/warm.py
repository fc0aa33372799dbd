"""Commands that stand in for python, torchrun and mlptools, but start with torch or the frameworks already imported.

Those imports take longer than most jobs. The program runs in a fork of a server that has done them, with the command's
arguments, folder, variables and standard streams, and gives the command its exit status. It imports mlptools itself.

The program is no child of the command, gets none of its signals, sees no GPU, has the hash seed 0, runs no sitecustomize
but that of `reproduce`, and shows the server's variables in /proc. Its process group is killed when the command ends. A test of
such things, of what is imported, or of a variable that Python or torch reads as it starts, needs sys.executable.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers import OFFLINE, PROGRAMS, TORCHRUN, run, script

_TORCH = ["torch", "torch._dynamo", "torch.distributed.run"]  # the first optimizer imports the compiler
_IMPORTS = {
    "torch": _TORCH,
    "lightning": [*_TORCH, "lightning", "pytorch_lightning"],
    "transformers": [*_TORCH, "transformers.trainer", "transformers.models.llama.modeling_llama"],
}


def warm_python(imported="torch"):
    """Return a command that takes a file or -m MODULE. It has imported "torch", "lightning" or "transformers"."""
    return [sys.executable, "-S", str(PROGRAMS / "warm_python.py"), imported]


def warm_torchrun(imported="torch"):
    """Return the real torchrun for two ranks, each of which is a warm Python."""
    return [*warm_python(), *TORCHRUN[1:], "--no-python", *warm_python(imported)]


def warm(program, *arguments, imported="torch", **options):
    """Run a program, which is a Path or a few lines of source."""
    return run(*warm_python(imported), program if isinstance(program, Path) else script(program), *arguments, **options)


WARM_MLPTOOLS = [*warm_python(), "-m", "mlptools"]  # a launcher of several ranks imports torch for their store


def warm_cli(*arguments, **options):
    done = run(*WARM_MLPTOOLS, *arguments, **options)
    assert "Traceback" not in (done.stderr or ""), done.stderr
    return done


@contextlib.contextmanager
def servers():
    """Run the servers for this process and all that it starts."""
    variables = os.environ | OFFLINE | {"CUDA_VISIBLE_DEVICES": "", "PYTHONHASHSEED": "0"}
    for name in ("OMP_NUM_THREADS", "PYTHONUNBUFFERED"):  # each caller has its own
        variables.pop(name, None)
    with contextlib.ExitStack() as stack:
        os.environ["TEST_WARM_SERVERS"] = folder = stack.enter_context(tempfile.TemporaryDirectory())
        for name, modules in _IMPORTS.items():
            with socket.create_server(os.path.join(folder, name), family=socket.AF_UNIX) as listener:
                command = [sys.executable, PROGRAMS / "warm_server.py", str(listener.fileno()), *modules]
                options = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "pass_fds": [listener.fileno()]}
                stack.enter_context(subprocess.Popen(command, env=variables, start_new_session=True, **options))
        yield
