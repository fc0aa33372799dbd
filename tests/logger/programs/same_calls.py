"""Makes the same calls through mllog, ssd_print or mllogger, as the argument says."""

import os
import sys

import numpy
from mlperf_logging import mllog

if sys.argv[1] == "mllog":
    log = mllog.get_mllogger().event
    mllog.config(filename="mllog.log")
else:
    import mlptools

    log = mlptools.ssd_print if sys.argv[1] == "ssd_print" else mlptools.mllogger.event


def helper():
    log(key="deep", time_ms=1, stack_offset=2)


for settings in ({}, {"root_dir": os.path.dirname(__file__), "default_namespace": "gpu", "default_clear_line": True}):
    mllog.config(**settings)
    for value in (None, "é\n%s", 1e-5, float("nan"), 2**70, (1, [2]), {1: None}, numpy.float32(0.9), numpy.eye(2)):
        log("k", value, {"epoch_num": numpy.int64(3)}, time_ms=1)
    log(key="k", namespace="n", metadata={"lineno": 7}, time_ms=1.5, clear_line=False)
    log(key="k", metadata="not a dict", time_ms=1)
    helper()
