"""Writes the table of the folder in the argument while no file may grow beyond 100 bytes."""

import resource
import sys

from mlptools.cli import main

sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
assert main(["table", sys.argv[1], "-o", "table.csv", "--jobs", "1"]) == 2
assert "pandas" not in sys.modules
