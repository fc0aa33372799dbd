"""Binds a rank whose import of torch may have pinned it. Without a launcher, it starts two such ranks."""

import importlib
import json
import os
from pathlib import Path

import mlptools

AT_START = sorted(os.sched_getaffinity(0))
importlib.import_module("torch")


def bind():
    mlptools.bind_cores_for_best_perf()
    Path(f"cpus-{mlptools.get_rank()}").write_text(json.dumps([AT_START, sorted(os.sched_getaffinity(0))]))


if __name__ == "__main__" and "RANK" in os.environ:
    bind()
elif __name__ == "__main__":
    pinned = os.sched_getaffinity(0)
    mlptools.multi_proc_run(2, bind)
    assert os.sched_getaffinity(0) == pinned
