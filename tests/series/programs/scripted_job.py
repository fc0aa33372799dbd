"""Write what plan.json says. Its writers take turns, so that `2>&1 | tee` gives one certain order.

The writers are the ranks, and "background", which rank 0 leaves running. Each notes its end in a file.
"""

import json
import os
import sys
import time
from pathlib import Path

plan = json.loads(Path(sys.argv[1]).read_text())
writer = os.environ["RANK"]
turns = {name: os.open(f"turn_{name}", os.O_RDWR) for name in plan["writers"]}
if writer == "0" and "background" in turns and os.fork() == 0:
    writer = "background"

steps = plan["steps"]
for index, step in enumerate(steps):
    if step["writer"] != writer:
        continue
    if index and steps[index - 1]["writer"] != writer:
        os.read(turns[writer], 1)
    time.sleep(step["pause"])
    data = step["text"].encode("latin-1")
    if step["stream"] == "file":
        with open(os.environ["COMPLIANCE_FILE"], "ab") as file:
            file.write(data)
    while data and step["stream"] != "file":
        data = data[os.write(step["stream"], data) :]
    if index + 1 < len(steps) and steps[index + 1]["writer"] != writer:
        os.write(turns[steps[index + 1]["writer"]], b"x")
Path(f"ended_{writer}").touch()
