"""A job that uses nothing of mlptools, and runs its argument as code between its start and its stop."""

import json
import os
import random
import sys
import time


def log(key, value=None, **metadata):
    record = {"namespace": "", "time_ms": time.time() * 1000, "event_type": "POINT_IN_TIME", "key": key}
    print(":::MLLOG", json.dumps(record | {"value": value, "metadata": metadata}))


seed = int(os.environ["MLPTOOLS_SEED"])
seeded, unseeded = random.Random(seed).random, random.random
log("init_start")
log("seed", seed)
log("global_batch_size", 8)
log("run_start")
exec(sys.argv[1])
log("run_stop", status="success")
