"""Writes records under the strain that the argument names."""

import itertools
import logging
import os
import resource
import signal
import sys
import threading
import tracemalloc

import mlptools
from mlptools import get_rank, ssd_print
from mlptools.records.locks import is_live


def count_for_ever():
    returned = os.open("returned", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for number in itertools.count(1):
        ssd_print(key="k", value=number, sync=False)
        os.pwrite(returned, b"%12d" % number, 0)


def long_records_from_threads():
    def log(thread):
        for number in range(60):
            ssd_print(key=f"{get_rank()}/{thread}/{number}", value="x" * 20_000, sync=False, all_ranks=True)

    for thread in range(4):
        threading.Thread(target=log, args=(thread,)).start()


def no_room_for_a_while():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, -1))
    for number in range(5):
        ssd_print("k", number)
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    ssd_print("k", 5)


def memory_of_a_record_after_many():
    for _ in range(200):
        ssd_print("k", "x" * 50_000)
    tracemalloc.start()
    grown = []
    for _ in range(5):
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        ssd_print("k")
        grown.append(tracemalloc.get_traced_memory()[1] - before)
    print(sorted(grown)[-2])


def a_formatter_and_a_thread():
    mlptools.mllogger.logger.handlers[0].setFormatter(logging.Formatter("rank 0 | %(message)s"))
    with mlptools.Run("llama31_8b") as run:
        thread = threading.Thread(target=run.log, args=["from_thread"], daemon=True)
        thread.start()
        thread.join(20)
        assert is_live("mlperf_compliance.log") and not thread.is_alive()


globals()[sys.argv.pop(1)]()
