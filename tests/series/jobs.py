"""Shell jobs for the tests of a series, which print a passing run's records and need no torch."""

import contextlib
import os
from pathlib import Path

from mlptools.submission.load.discover import SERIES_FILE
from tests.helpers import MLPTOOLS, ROOT, cli, started, values, wait_until

CLEAN = ROOT / "compliance/samples/clean.log"
SERIES = ["launch", "--out", "out", "--ruleset", "6.1.0"]
RESULT = Path("out/result_0.txt")

FIRST_HALF, SECOND_HALF = f"head -n 50 {CLEAN}", f"tail -n +51 {CLEAN}"
ABORTED_STOP = f"grep run_stop {CLEAN} | sed s/success/aborted/"
SEEDED = f"""sed '/"seed"/s/"value": [0-9]*/"value": '$MLPTOOLS_SEED/ {CLEAN}"""
SET_ASIDE = Path(f"{RESULT}.1")
SHORT_GRACE = {"MLPTOOLS_GRACE_SECONDS": "0.5"}


def series(job, *options, **run_options):
    return cli(*SERIES, *options, "--", "bash", "-c", job, **run_options)


def started_again(*options):
    """Start the series again with a job that would fail, and return what it says."""
    return series("false", "--keep-earlier-runs", *options)


def files(folder="out"):
    """Return the names in a series' folder, but for that of its own file."""
    return sorted(set(os.listdir(folder)) - {SERIES_FILE})


def logs(folder="out"):
    return [Path(folder, name) for name in files(folder)]


def seeds_in(folder="out"):
    return [seed for log in logs(folder) for seed in values("seed", log)]


def waiting_for(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


def holds(path, text):
    with contextlib.suppress(OSError):
        return text.encode() in Path(path).read_bytes()
    return False


def await_line(stream, words):
    assert any(words in line for line in stream), f"never said: {words}"


def tee_process_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return next(int(pid) for pid in children if b"import serve" in Path(f"/proc/{pid}/cmdline").read_bytes())


@contextlib.contextmanager
def half_way(job, *options, **popen_options):
    """Start a series, and give its process once the job's first evaluation is in the result file."""
    with started(*MLPTOOLS, *SERIES, *options, "--", "bash", "-c", job, **popen_options) as process:
        wait_until(lambda: holds(RESULT, "eval_accuracy"))
        yield process
