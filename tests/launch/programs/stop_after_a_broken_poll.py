"""Stops a rank whose poll a signal has cut short, and prints the state of its process."""

import subprocess
from pathlib import Path

from mlptools.launch.local import LocalRanks

ranks = LocalRanks()
try:
    with ranks.started([0], lambda rank: subprocess.Popen(["sleep", "1000"], start_new_session=True)):
        ranks.running[0]._waitpid_lock.acquire()  # as Popen.poll leaves it, if a handler raises just then
        raise SystemExit
except SystemExit:
    print(Path(f"/proc/{ranks.running[0].pid}/stat").read_text().split()[2])
