"""What init_stop and run_start cost after attach(), beside plain mllog: python -m benchmarks.clock_start

Each try is a new process, since a job makes these calls once, with cold caches.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from compliance.make_samples import LLAMA_SETTINGS

_TRIES = 15
_WEIGHTS = 400  # as many as BERT logs


def _job(way: str) -> float:
    from mlperf_logging import mllog

    if way == "attach":
        import mlptools

        mlptools.attach(check="strict")
    else:
        mllog.config(filename=os.environ["COMPLIANCE_FILE"])
    log, names = mllog.get_mllogger(), {"benchmark": "llama31_8b", "division": "closed", "org": "A", "platform": "b"}
    log.event("cache_clear", True)
    log.start("init_start")
    for key, value in (
        {f"submission_{key}": name for key, name in names.items()} | LLAMA_SETTINGS | {"seed": 7}
    ).items():
        log.event(key, value)
    for number in range(_WEIGHTS):
        log.event("weights_initialization", metadata={"tensor": f"layer{number}"})
    time.sleep(0.2)
    began = time.perf_counter()
    log.end("init_stop")
    log.start("run_start")
    return time.perf_counter() - began


def _milliseconds(way: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"COMPLIANCE_FILE": os.path.join(folder, "run.log")}
        command = [sys.executable, "-m", "benchmarks.clock_start", way]
        return 1000 * float(subprocess.check_output(command, env=variables).split()[-1])


if __name__ == "__main__" and sys.argv[1:]:
    print(_job(sys.argv[1]))
elif __name__ == "__main__":
    tries = [(_milliseconds("attach"), _milliseconds("plain")) for _ in range(_TRIES)]
    ours, plain = map(statistics.median, zip(*tries, strict=True))
    print(f"init_stop and run_start: {ours:.2f} ms after attach(), {plain:.2f} ms under mllog; the target is 2 ms more")
