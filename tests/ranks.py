"""Ranks that are started by hand."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.helpers import PATIENCE_SECONDS, PROGRAMS, python_path, script

PRELUDE = """
import json, os, sys, time, torch, torch.distributed as dist
from pathlib import Path
from mlptools import *
import llama
"""


@contextlib.contextmanager
def ranks(count, source, *arguments, **variables):
    """Started by hand, so that no launcher ends one rank for another's sake."""
    path = script(source)
    Path(path).write_text(PRELUDE + Path(path).read_text())
    base = os.environ | {"WORLD_SIZE": str(count)} | python_path(PROGRAMS)
    with contextlib.ExitStack() as stack:
        processes = []
        for rank in range(count):
            output = stack.enter_context(open(f"output-{rank}", "w"))
            env = base | variables | {"RANK": str(rank), "CUDA_VISIBLE_DEVICES": ""}
            processes.append(
                stack.enter_context(
                    subprocess.Popen([sys.executable, path, *arguments], env=env, stdout=output, stderr=output)
                )
            )
            stack.callback(processes[-1].kill)
        yield processes


def outcomes(count, source, *arguments, **variables):
    with ranks(count, source, *arguments, **variables) as processes:
        statuses = [process.wait(PATIENCE_SECONDS) for process in processes]
    return [(status, Path(f"output-{rank}").read_text()) for rank, status in enumerate(statuses)]


def answers(count, source, **variables):
    """Each rank's last line of output, as JSON."""
    found = outcomes(count, source, **variables)
    assert [status for status, _ in found] == [0] * count, found
    return [json.loads(output.splitlines()[-1]) for _, output in found]
