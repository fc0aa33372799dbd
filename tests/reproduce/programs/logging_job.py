"""A job that uses nothing of mlptools, and runs its argument as code on the clock, and any second one before."""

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
logged_seed = seed
exec("".join(sys.argv[2:]))
log("seed", logged_seed)
log("global_batch_size", 8)
log("run_start")
exec(sys.argv[1])
log("run_stop", status="success")
