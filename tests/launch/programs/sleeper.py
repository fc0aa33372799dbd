"""A rank that sleeps beside a child, unless it is rank 1 and is to fail: python sleeper.py stubborn|willing raise|kill|sleep."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

rank = int(os.environ["RANK"])
if sys.argv[1] == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
Path(f"{rank}.tmp").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '1000']).pid}")
os.rename(f"{rank}.tmp", f"{rank}.pids")
while rank == 1 and not Path("0.pids").exists():
    time.sleep(0.05)
if rank == 1 and sys.argv[2] == "raise":
    raise ValueError("no such shard")
if rank == 1 and sys.argv[2] == "kill":
    os.kill(os.getpid(), signal.SIGKILL)
time.sleep(1000)
