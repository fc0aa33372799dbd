"""Binds twice from the CPUs in the argument, beside a second thread, and prints what came of it."""

import json
import os
import sys
import threading
import time
from pathlib import Path

import mlptools

os.sched_setaffinity(0, json.loads(sys.argv[1]))
threading.Thread(target=time.sleep, args=(100,), daemon=True).start()
changes = mlptools.bind_cores_for_best_perf()
mlptools.bind_cores_for_best_perf()
masks = {tuple(sorted(os.sched_getaffinity(int(thread)))) for thread in os.listdir("/proc/self/task")}
policy = Path("/proc/self/numa_maps").read_text().split()[1] if "memory_node" in changes else None
print(json.dumps([list(masks), os.environ["OMP_NUM_THREADS"], changes, policy]))
