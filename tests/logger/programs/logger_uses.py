"""Uses ssd_print and mllogger as the function that the argument names does."""

import array
import logging
import os
import sys
from pathlib import Path

from mlperf_logging import mllog

from mlptools import mllog_const, mllogger, ssd_print


def name_the_file_after_importing():
    from mlptools import barrier, broadcast_seeds, get_rank  # noqa: F401

    assert mllogger is mllog.get_mllogger() and os.listdir() == []
    os.environ["COMPLIANCE_FILE"] = "logs/run.log"
    mllogger.start(key=mllog_const.INIT_START)
    ssd_print(key=mllog_const.RUN_STOP, event_type=mllog_const.INTERVAL_END)


def configure_files():
    for name in ("./mlperf_compliance.log", "own.log"):
        mllog.config(filename=name)
        ssd_print(key="a")
        mllogger.event(key="b")
    logging.disable(logging.INFO)
    ssd_print(key="c")


def own_format_and_logger():
    mllogger.logger.handlers[0].setFormatter(logging.Formatter("rank 0 | %(message)s"))
    ssd_print(key="a")
    own = logging.getLogger("own")
    own.addHandler(logging.FileHandler("own.log"))
    mllog.config(logger=own)
    ssd_print(key="b")


def odd_values():
    import numpy

    loop = []
    loop.append(loop)
    for log in (ssd_print, mllogger.event):
        for value in (numpy.bool_(True), numpy.longdouble(2), array.array("i", [1]), {numpy.int8(1): range(2)}):
            log(key="plain", value=value, metadata={"m": value})
        for value in (Path("a"), 1j, loop, {(1, 2): 3}):
            log(key="text", value=value)


globals()[sys.argv.pop(1)]()
