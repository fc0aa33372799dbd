"""Name what is wrong with a command, or with the way that it is launched, before it starts."""

import contextlib
import os
import re
import shutil

from mlptools import environment, messages
from mlptools.errors import MlptoolsError
from mlptools.launch.named_files import shell_texts
from mlptools.launch.work import Command

_LAUNCHER = re.compile(
    r"(?<![\w.-])(srun|mpirun|mpiexec|torchrun|horovodrun|torch\.distributed\.(?:run|launch)|accelerate launch)(?!\S)"
)


def refuse_unless_runnable(program: str) -> None:
    """Raise MlptoolsError, with the cause, for a program that the system would not start."""
    hint = "; to run a script, put python before it" if program.endswith(".py") else ""
    if not (path := shutil.which(program)):
        raise MlptoolsError(f"{program} is not a program that can be run{hint}")
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(256)
        line = start.partition(b"\n")[0]
        if b"\0" in start:  # it is no script
            return
        if not line.startswith(b"#!"):
            cure = hint or "; begin it with #!/bin/bash, or put bash before it"
            raise MlptoolsError(f"{program} does not begin with a #! line{cure}")
        if line.endswith(b"\r"):
            raise MlptoolsError(f"{program} has Windows line ends (CRLF); convert it, as with dos2unix")
        for interpreter in line[2:].split()[:1]:
            if not os.path.exists(interpreter):
                raise MlptoolsError(f"the #! line of {program} names {os.fsdecode(interpreter)}, which is not there")


def warn_of_other_pods() -> None:
    """Warn if this machine is one of a Kubernetes job's pods, whose ranks a local job would never meet."""
    if (pods := environment.read("PET_NNODES")) not in ("", "1", "1:1"):
        messages.warn(
            f"this is one of {pods} pods (PET_NNODES), and its ranks would be a job of their own; "
            "for one job on all of them, run: mlptools launch --own-ranks -- torchrun SCRIPT"
        )


def warn_of_inner_launcher(command: Command) -> None:
    """Warn if a command that is to run as each rank would start ranks itself."""
    if launcher := inner_launcher(command):
        messages.warn(f"the command calls {launcher}, whose tasks would all inherit one RANK; add --own-ranks")


def inner_launcher(command: Command) -> str | None:
    """Return the launcher that the command names, itself or in the shell scripts that it calls."""
    return next((match[1] for _, text in shell_texts(command) if (match := _LAUNCHER.search(text))), None)
