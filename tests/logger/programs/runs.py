"""Makes the run that the argument names."""

import multiprocessing
import sys
import time

import llama

import mlptools


def in_epochs():
    with mlptools.Run("resnet", check="off") as run:
        run.start()
        with run.block(first_epoch_num=1, epoch_count=1), run.epoch(1):
            pass
        with run.evaluation(epoch_num=1.5):
            run.accuracy(0.5)
        run.stop(False)


def with_children_that_are_terminated():
    with llama.new_run() as run:
        run.start()
        llama.train(run)
        for _ in range(20):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(100,))
            child.start()
            child.terminate()
            child.join()
        time.sleep(1)
        run.stop()


def suspended_within_a_block():
    with llama.new_run() as run:
        run.start()
        with run.block():
            run.advance(12288)
            run.suspend()
    with mlptools.Run.resume() as run, run.evaluation():
        assert not run.should_evaluate() and run.accuracy(3.0)


globals()[sys.argv.pop(1)]()
