"""Waits for a file "go", but ends on a hangup, as torchrun does."""

import os
import signal
import sys
import time

signal.signal(signal.SIGHUP, lambda *_: sys.exit(1))
print("half way", flush=True)
while not os.path.exists("go"):
    time.sleep(0.05)
