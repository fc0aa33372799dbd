"""One of three ranks, which writes down the ranks that share its mask."""

import os
import time
from pathlib import Path

from mlptools.host import sharing

sharing._SETTLING_SECONDS = 60
rank, mask = int(os.environ["LOCAL_RANK"]), frozenset(os.sched_getaffinity(0))
seen = sharing.find_neighbours("LOCAL_RANK", 3, mask)
Path(f"{rank}.seen").write_text(str(sharing.ranks_sharing_mask({}, rank, mask, seen, [None] * 3)))
while not all(os.path.exists(f"{other}.seen") for other in range(3)):
    time.sleep(0.05)
