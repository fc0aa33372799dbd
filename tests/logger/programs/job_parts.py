"""The steps that tests combine into jobs of a few lines."""

import os
import signal  # noqa: F401 (for the jobs' own lines)
import subprocess
import sys
import time

import llama

LOG = "mlperf_compliance.log"


def whole_run(**options):
    with llama.new_run(**options) as run:
        run.start()
        llama.train(run)
        run.stop()


def run_of_hooks():
    """Return a run that has reached its target with no with block, and is still open."""
    run = llama.new_run()
    run.close()
    run.open()
    run.start()
    for loss in (4.0, 3.2, 1.0):
        run.begin_block()
        run.advance(12288)
        run.end_block()
        run.begin_evaluation()
        is_reached = run.accuracy(loss)
        run.end_evaluation()
        if is_reached:
            break
    return run


def other_process(source):
    subprocess.run([sys.executable, "-c", f"import llama, mlptools\n{source}"], check=True)


def fork_a_child_that_stays_until(name):
    if os.fork() == 0:
        os.closerange(0, 3)
        while not os.path.exists(name):
            time.sleep(0.05)
        os._exit(0)
