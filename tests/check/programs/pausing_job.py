"""Logs what run.log holds, and what the file "rest" holds once there is a file "go"."""

import os
import time
from pathlib import Path

with open(os.environ["COMPLIANCE_FILE"], "a") as log:
    print(Path("run.log").read_text(), end="", file=log, flush=True)
    while not os.path.exists("go"):
        time.sleep(0.05)
    log.write(Path("rest").read_text())
