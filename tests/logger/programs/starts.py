"""Logs a run's settings and its start without a Run: python starts.py FUNCTION WAY [ARGUMENT]."""

import functools
import os
import subprocess
import sys
import time

import llama
from mlperf_logging import mllog

import mlptools

NAMES = {"benchmark": "llama31_8b", "division": "closed", "org": "Org", "platform": "box"}
SETTINGS = {"cache_clear": True, "init_start": None, "seed": 7}
SETTINGS |= {f"submission_{key}": value for key, value in NAMES.items()} | llama.LLAMA_SETTINGS
function, way, *arguments = sys.argv[1:]

if way == "attach":
    mlptools.attach()
    log = mllog.get_mllogger().event
elif way == "wrapper":
    from mlptools.integrations.mlperf_common import mllogger

    log = mllogger.event
else:
    os.environ.setdefault("MLPTOOLS_CHECK", "warn")
    log = functools.partial(mlptools.ssd_print, sync=way != "ssd_print")


def log_settings(left_out=None):
    for key, value in SETTINGS.items():
        if key != left_out:
            log(key, value)


def with_a_slow_check():
    """Time passes only in the checker."""
    from mlptools.check.log import LogChecker

    now, so_far = [int(time.time())], LogChecker.so_far
    time.time = lambda: now[0]
    LogChecker.so_far = lambda checker: now.insert(0, now[0] + 1) or so_far(checker)
    log_settings()
    log("init_stop")
    called = now[0]
    log("run_start")
    print(called * 1000, now[0] * 1000)


def noting_imports_and_files(left_out):
    log_settings(left_out)
    seen = []
    sys.addaudithook(lambda event, details: event in ("import", "open") and seen.append(str(details[0])))
    log("init_stop")
    log("run_start")
    print(seen)


def with_a_late_fault(fault):
    log_settings("eval_samples" if fault == "another process's setting" else None)
    if fault == "a setting twice":
        log("opt_name", "sgd")
    elif fault == "another process's setting":
        subprocess.run([sys.executable, "-c", "import mlptools; mlptools.ssd_print('eval_samples', 9)"], check=True)
    log("init_stop", time_ms=int(time.time() * 1000) + 3 * 3_600_000 * (fault == "a long init"))
    log("run_start")


globals()[function](*arguments)
