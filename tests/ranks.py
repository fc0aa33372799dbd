"""Runs a function of a program file as each rank of a job. No launcher is there to end one rank for another's sake.

Importing torch takes longer than most jobs, so the ranks come from multiprocessing's fork server, which has done that.
Such a process skips Python's own ending; where that is part of the test, pass start="spawn".
"""

import contextlib
import json
import multiprocessing
import os
from pathlib import Path

from tests.helpers import PATIENCE_SECONDS
from tests.programs.rank import be_rank

multiprocessing.set_forkserver_preload(["torch", "torch._dynamo"])  # the first optimizer imports the compiler


@contextlib.contextmanager
def ranks(count, program, name, *arguments, start="forkserver", **variables):
    """Give the processes. A single one has no variables of a rank. Each one's output is in output-RANK."""
    with contextlib.ExitStack() as stack:
        processes = []
        for rank in range(count):
            place = {"RANK": str(rank), "WORLD_SIZE": str(count)} if count > 1 else {}
            env = os.environ | place | variables | {"CUDA_VISIBLE_DEVICES": ""}
            (output := Path(f"output-{rank}")).write_text("")
            job = str(program), name, arguments, env, output
            processes.append(process := multiprocessing.get_context(start).Process(target=be_rank, args=job))
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
        yield processes


def status_of(process):
    process.join(PATIENCE_SECONDS)
    assert process.exitcode is not None, "it never ended"
    return process.exitcode


def outcomes(count, *job, **options):
    """Return each rank's exit status and output."""
    with ranks(count, *job, **options) as processes:
        statuses = list(map(status_of, processes))
    return [(status, Path(f"output-{rank}").read_text()) for rank, status in enumerate(statuses)]


def outputs(count, *job, **options):
    """Return each rank's output, once all have succeeded."""
    found = outcomes(count, *job, **options)
    assert [status for status, _ in found] == [0] * count, found
    return [output for _, output in found]


def answers(count, *job, **options):
    """Return what the function has returned on each rank."""
    return [json.loads(output.splitlines()[-1]) for output in outputs(count, *job, **options)]
