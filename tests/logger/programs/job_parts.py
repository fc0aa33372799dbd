"""The steps that tests combine into jobs of a few lines."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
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


def handle_sigterm_and_then_die():
    def flush_then_die(number, frame):
        if callable(previous):
            previous(number, frame)
        else:
            signal.signal(number, previous)
            signal.raise_signal(number)

    previous = signal.signal(signal.SIGTERM, flush_then_die)


def fill_stdout():
    os.dup2(os.pipe()[1], 1)
    os.set_blocking(1, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(1, b"x")
    os.set_blocking(1, True)


def get_sigterm_while_stuck():
    # The thread stays, since Python's faulthandler can crash on one that ends while its stack is being dumped.
    threading.Timer(0.3, lambda: (os.kill(os.getpid(), signal.SIGTERM), time.sleep(60))).start()
    # A mutex that is locked twice keeps the main thread in C, as a collective does.
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)
