"""Shares the seed in the argument with its job's other rank, and stays until two such jobs have done so."""

import os
import sys
import time
from pathlib import Path

import mlptools

mlptools.setup_dist(device="cpu")
seed = mlptools.broadcast_seeds(int(sys.argv[1]))
Path(f"{sys.argv[1]}-{mlptools.get_rank()}-{seed}.met").touch()
while len([name for name in os.listdir() if name.endswith(".met")]) < 4:
    time.sleep(0.05)
