"""Gives its task the signal that comes shortly before the time limit, and finishes in the next attempt."""

import os
import signal
import time
from pathlib import Path

if not os.path.exists("tried"):
    Path("tried").touch()
    os.kill(os.getppid(), signal.SIGUSR2)
    time.sleep(1000)
Path("finished").touch()
