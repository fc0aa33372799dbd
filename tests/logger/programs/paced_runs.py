"""Runs in which time passes only where the script says so, for the logger and for the records alike."""

import sys
import time

import llama

now = [time.time()]
time.time = time.monotonic = lambda: now[0]


def work(seconds):
    now[0] += seconds


def twenty_steps(run):
    for seconds in [30] + [2] * 19:
        work(seconds)
        run.advance(32)
    raise SystemExit(1)


def steps_and_evaluations(run):
    for loss in (4.0, 3.2):
        with run.block():
            for _ in range(384):
                work(0.5)
                run.advance(32)
        with run.evaluation():
            work(100)
            run.accuracy(loss)
    run.stop()


def a_count_on_a_device(run):
    class OnDevice:
        def __radd__(self, other):
            return self

        __add__ = __radd__

        def __float__(self):
            raise AssertionError("this waits for the device")

    work(5)
    run.advance(OnDevice())


train = globals()[sys.argv.pop(1)]
with llama.new_run() as run:
    run.start()
    train(run)
